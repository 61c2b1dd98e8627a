import { randomUUID } from 'node:crypto';
import { Fault, isFault } from '../../../api/fault.ts';
import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { keyOf } from '../../../api/names.ts';
import type { AppRoleLogin } from '../../../api/wire/openbao.ts';
import { workloadName } from '../../../api/wire/openbao-names.ts';
import { isAllowed, userOfAccount } from '../../rest/review.ts';
import { base64Of, createSecret, liveSecret, textOf } from './secrets.ts';
import type { Up } from './members.ts';
import type { Shares } from './shares.ts';
import { poolOf, type Round } from './round.ts';

/** With any of these, the server does not review tokens as its own ServiceAccount. */
const OTHER_REVIEWER = ['kubernetes_host', 'token_reviewer_jwt', 'disable_local_ca_jwt'];

/** A Secret that exists is only read, whoever made it. For one that does not, new ids are put in `unsaved`. */
async function loginIn(round: Round, name: string, unsaved: Map<string, AppRoleLogin>): Promise<AppRoleLogin | Fault> {
  const secret = await liveSecret(round, name);
  if (!secret) {
    const login = unsaved.get(name) ?? { roleId: randomUUID(), secretId: randomUUID() };
    unsaved.set(name, login);
    return login;
  }
  const login = { roleId: textOf(secret, 'role-id').trim(), secretId: textOf(secret, 'secret-id').trim() };
  if (login.roleId && login.secretId) return login;
  return new Fault(
    'InvalidSecret',
    `Secret ${keyOf(secret.metadata)} lacks "role-id" or "secret-id"; add them, or name a Secret that does not exist`,
  );
}

export async function applyDeclaration(round: Round, { envelope }: Shares, { ip }: Up): Promise<void> {
  const declared = round.server.spec.declared ?? {};
  const [logins, unsaved] = [new Map<string, AppRoleLogin>(), new Map<string, AppRoleLogin>()];
  let unusable: Fault | undefined;
  for (const { name, secretName } of declared.appRoles ?? []) {
    const login = secretName === undefined ? undefined : await loginIn(round, secretName, unsaved);
    if (login instanceof Fault) unusable ??= login;
    else if (login) logins.set(name, login);
  }
  const refusal = await poolOf(round)
    .client.call('openBaoDeclare', { ...envelope, ip, declared, logins: Object.fromEntries(logins) })
    .catch((error: unknown) => {
      // After these, every other entry has been applied.
      if (isFault(error, 'ApplyFailed', 'Conflict', 'ServerRefused')) return error;
      throw error;
    });
  // A client logs in as soon as the Secret exists, and a refusal counts towards locking the role.
  for (const [name, { roleId, secretId }] of unsaved)
    await createSecret(round, name, { 'role-id': base64Of(roleId), 'secret-id': base64Of(secretId) });
  if (refusal instanceof Fault) throw refusal;
  if (unusable) throw unusable;
}

export const reviewsTokens = ({ spec }: OpenBaoServer): boolean =>
  (spec.declared?.authMounts ?? []).some(
    ({ type, config = {} }) => type === 'kubernetes' && !OTHER_REVIEWER.some((field) => config[field]),
  );

/** Without this right, every Kubernetes login is refused with a bare "permission denied". */
export async function requireReviewer({ kube, server }: Round): Promise<void> {
  const account = { namespace: server.metadata.namespace, name: workloadName(server.metadata.name) };
  const reviewing = { group: 'authentication.k8s.io', resource: 'tokenreviews', verb: 'create' };
  if (await isAllowed(kube, userOfAccount(account), reviewing)) return;
  const [binding, subject] = ['-', ':'].map((joint) => `${account.namespace}${joint}${account.name}`);
  throw new Fault(
    'ReviewNotGranted',
    `Kubernetes auth needs the server to review tokens; have an administrator run \`kubectl create clusterrolebinding ${binding} --clusterrole=system:auth-delegator --serviceaccount=${subject}\``,
  );
}
