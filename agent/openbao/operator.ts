// The operator's own way into a server, which replaces the root token.
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { OPERATOR_MOUNT } from '../../api/kinds/openbao-declared.ts';
import type { AppRoleLogin } from '../../api/wire/openbao.ts';
import type { Member } from '../../platform/openbao/member.ts';
import { setLogin } from './app-role.ts';
import { setMount } from './mounts.ts';
import { Session } from './session.ts';

export const INVENTORY_PATH = `${OPERATOR_MOUNT}/declared`;
const LOGIN_PATH = `auth/${OPERATOR_MOUNT}/login`;
const ROLE_PATH = `auth/${OPERATOR_MOUNT}/role/operator`;

const WRITE = ['create', 'update'];
/** It reads no secret and unmounts nothing. */
const RULES = {
  'sys/mounts': ['read'],
  'sys/mounts/*': WRITE,
  'sys/auth': ['read'],
  'sys/auth/*': [...WRITE, 'sudo'],
  'sys/policies/acl/*': [...WRITE, 'delete'],
  // For a person who has this login and the shares.
  'sys/generate-root-token/*': ['read', 'update', 'delete', 'sudo'],
  'auth/+/config': WRITE,
  'auth/+/role/*': [...WRITE, 'delete', 'list'],
  'auth/+/certs/+': [...WRITE, 'delete'],
  '+/roles/+': [...WRITE, 'delete'],
  'auth/token/revoke-self': ['update'],
  [INVENTORY_PATH]: [...WRITE, 'read'],
};

const POLICY_PATH = `sys/policies/acl/${OPERATOR_MOUNT}`;
const policy = Object.entries(RULES)
  .map(([path, capabilities]) => `path "${path}" { capabilities = ${JSON.stringify(capabilities)} }\n`)
  .join('');

const Login = z.object({ auth: z.object({ client_token: z.string() }) });

async function logIn(member: Member, { roleId, secretId }: AppRoleLogin): Promise<Session> {
  const answer = await member.ask('POST', LOGIN_PATH, { body: { role_id: roleId, secret_id: secretId } });
  if (answer.status === 400 || answer.status === 403) {
    throw new Fault(
      'LockedOut',
      `the server no longer takes the operator's login; put ${ROLE_PATH} back, with the ids from \`kubectl hsm openbao login\``,
    );
  }
  return new Session(member, member.read(answer, Login, LOGIN_PATH).auth.client_token);
}

async function enrol(root: Session, login: AppRoleLogin): Promise<void> {
  const mount = { path: OPERATOR_MOUNT, description: "The hsm-secrets operator's own. Leave it as it is." };
  await setMount(root, 'sys/mounts', { ...mount, type: 'kv' });
  await setMount(root, 'sys/auth', { ...mount, type: 'approle' });
  await root.write(POLICY_PATH, { policy });
  await root.write(ROLE_PATH, { token_policies: [OPERATOR_MOUNT], token_no_default_policy: true, token_ttl: '10m' });
  await setLogin(root, ROLE_PATH, login);
}

/**
 * Logs in as the operator. While the root token still works, it first sets that login up. It revokes the root token only
 * once the login has worked, so a crash at any point leaves a way in.
 */
export async function operatorSession(member: Member, rootToken: string, login: AppRoleLogin): Promise<Session> {
  const root = new Session(member, rootToken);
  const answer = await root.ask('GET', 'auth/token/lookup-self');
  if (answer.status === 403) {
    const session = await logIn(member, login);
    // The server may have been set up with fewer rules. A refusal leaves those, which are enough to declare.
    await session.ask('POST', POLICY_PATH, { policy });
    return session;
  }
  member.read(answer, z.unknown(), 'auth/token/lookup-self');
  await enrol(root, login);
  const session = await logIn(member, login);
  await root.revoke();
  return session;
}
