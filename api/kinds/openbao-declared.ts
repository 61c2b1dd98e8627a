// What an OpenBaoServer declares about the inside of its server.
import * as z from 'zod';
import { Strings } from '../kube/object.ts';
import { cel, Name } from './kind.ts';

/** The name of the operator's own policy, auth mount and secret mount. */
export const OPERATOR_MOUNT = 'hsm-secrets';

/** It becomes one name in a URL's path. The server folds the names of policies and roles to lower case. */
const Word = z
  .string()
  .max(64)
  .regex(/^[a-z0-9]([-_a-z0-9]*[a-z0-9])?$/, 'a name is lower-case letters and digits, with "-" and "_" between');
const OwnWord = Word.meta(cel({ rule: `self != '${OPERATOR_MOUNT}'`, message: "that name is the operator's own" }));
const Duration = z
  .string()
  .max(32)
  .regex(/^([0-9]+[hms])+$/, 'a duration is like 90s, 15m or 24h');
const Parameters = z.looseObject({}).meta({ 'x-kubernetes-preserve-unknown-fields': true });
const Names = z.array(z.string().min(1).max(253)).min(1).max(64);

const listOf = <T extends z.ZodType>(item: T, key: string, description: string): z.ZodOptional<z.ZodArray<T>> =>
  z
    .array(item)
    .max(64)
    .optional()
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] })
    .describe(description);

const mount = {
  path: OwnWord.describe('The mount path.'),
  description: z.string().max(1024).optional().describe('A description of the mount.'),
  defaultTTL: Duration.optional().describe("The mount's default lease TTL. The default is the server's."),
  maxTTL: Duration.optional().describe("The mount's maximum lease TTL. The default is the server's."),
};

const SecretMount = z.object({
  ...mount,
  type: Word.describe('The secrets engine, such as `kv`, `pki` or `transit`.'),
  options: Strings.optional().describe('The secrets engine\'s options. KV v2 is `kv` with `version: "2"`.'),
});

const AuthMount = z.object({
  ...mount,
  type: Word.describe('The method, such as `kubernetes`, `approle`, `jwt` or `cert`.'),
  config: Parameters.optional().describe(
    'Written to `auth/<path>/config`. For `kubernetes` the default is the cluster that the server runs in.',
  ),
});

const Policy = z.object({
  name: OwnWord.describe("The policy's name."),
  policy: z.string().min(1).max(65_536).describe('The policy, in HCL or JSON.'),
});

const role = (defaultMount: string): { name: typeof Word; mount: z.ZodOptional<typeof Word> } => ({
  name: Word.describe("The role's name."),
  mount: OwnWord.optional().describe(`The mount that the role belongs to. The default is \`${defaultMount}\`.`),
});

const token = {
  policies: z.array(Word).max(64).describe("The policies of the role's Vault tokens."),
  tokenTTL: Duration.optional().describe("The TTL of the role's Vault tokens. The default is 1h."),
  tokenMaxTTL: Duration.optional().describe("The maximum TTL of the role's Vault tokens. The default is the mount's."),
};

const KubernetesRole = z.object({
  ...role('kubernetes'),
  ...token,
  serviceAccounts: Names.describe('The ServiceAccounts that may log in.'),
  namespaces: Names.optional().describe("The ServiceAccounts' namespaces. The default is this object's namespace."),
  audience: z.string().max(1024).optional().describe('The audience that the ServiceAccount tokens must have.'),
});

const AppRole = z.object({
  ...role('approle'),
  ...token,
  secretName: Name.optional().describe(
    "The Secret that holds this role's `role-id` and `secret-id`. It is created if it does not exist.",
  ),
});

const OtherRole = (defaultMount: string): z.ZodObject<ReturnType<typeof role> & { parameters: typeof Parameters }> =>
  z.object({
    ...role(defaultMount),
    parameters: Parameters.describe("The role's fields, as the server's API names them."),
  });

export const Declared = z.object({
  secretMounts: listOf(SecretMount, 'path', 'Secrets engines. Removing an entry does not unmount it.'),
  authMounts: listOf(AuthMount, 'path', 'Auth methods. Removing an entry does not unmount it.'),
  policies: listOf(Policy, 'name', 'ACL policies. Removing a policy, or a role below, deletes it from the server.'),
  kubernetesRoles: listOf(KubernetesRole, 'name', 'Roles of Kubernetes auth.'),
  appRoles: listOf(AppRole, 'name', 'Roles of AppRole auth.'),
  jwtRoles: listOf(OtherRole('jwt'), 'name', 'Roles of JWT auth.'),
  certRoles: listOf(OtherRole('cert'), 'name', 'Roles of certificate auth.'),
  pkiRoles: listOf(OtherRole('pki'), 'name', 'Roles of a PKI engine.'),
});
export type Declared = z.infer<typeof Declared>;
