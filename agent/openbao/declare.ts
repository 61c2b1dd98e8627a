import { z } from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import type { Declared } from '../../api/kinds/openbao-declared.ts';
import type { AppRoleLogin } from '../../api/wire/openbao.ts';
import { setLogin } from './app-role.ts';
import { setMount } from './mounts.ts';
import { INVENTORY_PATH } from './operator.ts';
import type { Session } from './session.ts';

/** The paths of the policies and roles that a declaration has made. It is in the server, so it goes where the data goes. */
const Inventory = z.object({ format: z.literal(1), paths: z.array(z.string().regex(/^[\w/-]+$/)) });

/** The server refuses to delete these. */
const BUILT_IN = /^sys\/policies\/acl\/(default|root|response-wrapping|control-group)$/;

/** With only this, the server reviews tokens with its own Pod's token and CA. */
const OWN_CLUSTER = { kubernetes_host: 'https://kubernetes.default.svc' };

type AppRole = NonNullable<Declared['appRoles']>[number];
const appRolePath = ({ mount = 'approle', name }: AppRole): string => `auth/${mount}/role/${name}`;

/** The server keeps a field that a write leaves out, so each has a value. */
const tokenFields = ({ policies, tokenTTL = '1h', tokenMaxTTL = '0s' }: AppRole): object => ({
  token_policies: policies,
  token_ttl: tokenTTL,
  token_max_ttl: tokenMaxTTL,
});

/** Each policy and role, by its path in the server's API. */
function entriesOf(declared: Declared, namespace: string): Map<string, object> {
  const entries = new Map<string, object>();
  // Decoding drops the byte-order mark of a policy that was pasted from a file.
  for (const { name, policy } of declared.policies ?? [])
    entries.set(`sys/policies/acl/${name}`, { policy: new TextDecoder().decode(Buffer.from(policy)) });
  for (const role of declared.kubernetesRoles ?? []) {
    entries.set(`auth/${role.mount ?? 'kubernetes'}/role/${role.name}`, {
      ...tokenFields(role),
      bound_service_account_names: role.serviceAccounts,
      bound_service_account_namespaces: role.namespaces ?? [namespace],
      audience: role.audience ?? '',
    });
  }
  for (const role of declared.appRoles ?? []) entries.set(appRolePath(role), tokenFields(role));
  for (const { mount = 'jwt', name, parameters } of declared.jwtRoles ?? [])
    entries.set(`auth/${mount}/role/${name}`, parameters);
  for (const { mount = 'cert', name, parameters } of declared.certRoles ?? [])
    entries.set(`auth/${mount}/certs/${name}`, parameters);
  for (const { mount = 'pki', name, parameters } of declared.pkiRoles ?? [])
    entries.set(`${mount}/roles/${name}`, parameters);
  return entries;
}

/** Applies all that it can, so that one mistake holds back no other change, and then reports the first refusal. */
export async function declare(
  session: Session,
  declared: Declared,
  namespace: string,
  logins: ReadonlyMap<string, AppRoleLogin>,
): Promise<void> {
  const refusals: Fault[] = [];
  const attempt = (step: Promise<void>): Promise<boolean> =>
    step.then(
      () => true,
      (error: unknown) => {
        if (!isFault(error, 'ApplyFailed', 'Conflict', 'ServerRefused')) throw error;
        refusals.push(error);
        return false;
      },
    );

  const entries = entriesOf(declared, namespace);
  const before = (await session.find('GET', INVENTORY_PATH, Inventory))?.paths ?? [];
  const note = (paths: Set<string>): Promise<void> => session.write(INVENTORY_PATH, { format: 1, paths: [...paths] });
  // Noted before they are made, so that no crash leaves one that is never deleted.
  const made = new Set([...before, ...entries.keys()].filter((path) => !BUILT_IN.test(path)));
  if (made.size > before.length) await note(made);

  for (const mount of declared.secretMounts ?? []) await attempt(setMount(session, 'sys/mounts', mount));
  for (const mount of declared.authMounts ?? []) {
    const config = mount.type === 'kubernetes' ? { ...OWN_CLUSTER, ...mount.config } : mount.config;
    if ((await attempt(setMount(session, 'sys/auth', mount))) && config)
      await attempt(session.write(`auth/${mount.path}/config`, config));
  }
  const dropped = before.filter((path) => !entries.has(path));
  for (const path of dropped) if (await attempt(session.delete(path))) made.delete(path);
  if (dropped.length > 0) await note(made);
  for (const [path, body] of entries) await attempt(session.write(path, body));
  for (const role of declared.appRoles ?? [])
    await attempt(setLogin(session, appRolePath(role), logins.get(role.name)));

  if (refusals[0]) throw refusals[0];
}
