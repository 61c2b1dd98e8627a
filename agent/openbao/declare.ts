import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import type { Declared } from '../../api/kinds/openbao-declared.ts';
import type { AppRoleLogin } from '../../api/wire/openbao.ts';
import { setLogin } from './app-role.ts';
import { setMount } from './mounts.ts';
import { INVENTORY_PATH } from './operator.ts';
import type { Session } from './session.ts';

/** The paths of the policies and roles that a declaration has made. It is in the server, so it goes where the data goes. */
const Inventory = z.object({
  format: z.literal(1),
  paths: z.array(z.string().regex(/^[\w/-]+$/)),
  /** By path, the names of the `parameters` that a role has been given. */
  fields: z.record(z.string(), z.array(z.string())).default({}),
});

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

/** Each policy, and each role with fixed fields, by its path in the server's API. */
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
  return entries;
}

/** Each role that has `parameters`, by its path. */
function parametersOf(declared: Declared): Map<string, object> {
  const entries = new Map<string, object>();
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

  const parameters = parametersOf(declared);
  const entries = new Map([...entriesOf(declared, namespace), ...parameters]);
  let noted = (await session.find('GET', INVENTORY_PATH, Inventory)) ?? { format: 1, paths: [], fields: {} };
  const made = new Set([...noted.paths, ...entries.keys()].filter((path) => !BUILT_IN.test(path)));
  const dropped = noted.paths.filter((path) => !entries.has(path));
  const fields = new Map(
    [...parameters].map(([path, body]) => [path, [...new Set([...(noted.fields[path] ?? []), ...Object.keys(body)])]]),
  );
  async function note(): Promise<void> {
    const inventory = { format: 1 as const, paths: [...made], fields: Object.fromEntries(fields) };
    if (!isDeepStrictEqual(inventory, noted)) await session.write(INVENTORY_PATH, (noted = inventory));
  }
  /** The server keeps a field that a write leaves out, so a role that has lost one is made anew, once it is accepted. */
  async function write(path: string, body: object): Promise<void> {
    await session.write(path, body);
    if (!fields.get(path)?.some((name) => !Object.hasOwn(body, name))) return;
    await session.delete(path);
    await session.write(path, body);
    fields.set(path, Object.keys(body));
  }
  // Noted before they are made, so that no crash leaves one that is never deleted.
  await note();

  for (const mount of declared.secretMounts ?? []) await attempt(setMount(session, 'sys/mounts', mount));
  for (const mount of declared.authMounts ?? []) {
    const config = mount.type === 'kubernetes' ? { ...OWN_CLUSTER, ...mount.config } : mount.config;
    if ((await attempt(setMount(session, 'sys/auth', mount))) && config)
      await attempt(session.write(`auth/${mount.path}/config`, config));
  }
  for (const path of dropped) if (await attempt(session.delete(path))) made.delete(path);
  for (const [path, body] of entries) await attempt(write(path, body));
  await note();
  for (const role of declared.appRoles ?? [])
    await attempt(setLogin(session, appRolePath(role), logins.get(role.name)));

  if (refusals[0]) throw refusals[0];
}
