import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import type { Declared } from '../../api/kinds/openbao-declared.ts';
import type { Session } from './session.ts';

type Mount = NonNullable<Declared['secretMounts']>[number];

const Mounted = z.record(
  z.string(),
  z.object({ type: z.string(), options: z.record(z.string(), z.string()).nullish() }),
);

/** Mounts it, or tunes what is there. Nothing is ever unmounted, since that destroys its data. */
export async function setMount(session: Session, table: 'sys/mounts' | 'sys/auth', mount: Mount): Promise<void> {
  const { path, description = '' } = mount;
  // The server takes this alias, and then lists the mount as what it stands for.
  const { type, options } = mount.type === 'kv-v2' ? { type: 'kv', options: { version: '2' } } : mount;
  const config = { default_lease_ttl: mount.defaultTTL ?? 'system', max_lease_ttl: mount.maxTTL ?? 'system' };
  const mounted = (await session.find('GET', table, Mounted))?.[`${path}/`];
  if (!mounted) return session.write(`${table}/${path}`, { type, description, options, config });
  if (mounted.type !== type) {
    throw new Fault(
      'Conflict',
      `${table}/${path} is of type ${mounted.type}, not ${type}; declare another path, or unmount it, which destroys its data`,
    );
  }
  const changed = Object.entries(options ?? {}).some(([name, value]) => mounted.options?.[name] !== value);
  await session.write(`${table}/${path}/tune`, { ...config, description, ...(changed && { options }) });
}
