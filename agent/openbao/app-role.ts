import * as z from 'zod';
import type { AppRoleLogin } from '../../api/wire/openbao.ts';
import type { Session } from './session.ts';

const OURS = { issuer: 'hsm-secrets' };
const SecretId = z.object({ secret_id_accessor: z.string(), metadata: z.record(z.string(), z.string()).nullish() });
const Keys = z.object({ keys: z.array(z.string()) });

/** Destroys the secret ids that the operator gave the role at this path, but for one. Those that people made stay. */
async function retire(session: Session, role: string, kept: string | undefined): Promise<void> {
  for (const accessor of (await session.find('GET', `${role}/secret-id?list=true`, Keys))?.keys ?? []) {
    const body = { secret_id_accessor: accessor };
    if (accessor === kept) continue;
    const found = await session.find('POST', `${role}/secret-id-accessor/lookup`, SecretId, body);
    if (found?.metadata?.['issuer'] === OURS.issuer)
      await session.writeSecret(`${role}/secret-id-accessor/destroy`, body);
  }
}

/** Makes `login` the one way that the operator has given to log in as the AppRole at this path. */
export async function setLogin(session: Session, role: string, login: AppRoleLogin | undefined): Promise<void> {
  if (!login) return retire(session, role, undefined);
  const body = { secret_id: login.secretId };
  const lookUp = (): Promise<z.infer<typeof SecretId> | undefined> =>
    session.find('POST', `${role}/secret-id/lookup`, SecretId, body);
  await session.writeSecret(`${role}/role-id`, { role_id: login.roleId });
  if (!(await lookUp()))
    await session.writeSecret(`${role}/custom-secret-id`, { ...body, metadata: JSON.stringify(OURS) });
  await retire(session, role, (await lookUp())?.secret_id_accessor);
}
