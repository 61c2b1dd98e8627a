// Reads kubeconfig files by kubectl's rules. client-node's own reader lets the last file win, and so picks another cluster.
import { createReadStream } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { parse as parseYaml } from 'yaml';
import * as z from 'zod';
import { codeOf, Fault, parse } from '../../api/fault.ts';
import { fileCause } from '../file-system.ts';
import { textOf } from '../text.ts';

const MAX_BYTES = 16 * 1024 * 1024;

/** kubectl writes `null` for what is empty. */
const optional = <T>(schema: z.ZodType<T>): z.ZodType<T | undefined> =>
  schema.nullish().transform((value) => value || undefined);
const Text = optional(z.string());
const Texts = optional(z.array(z.string()));

const Cluster = z.object({
  server: Text,
  'certificate-authority': Text,
  'certificate-authority-data': Text,
  'insecure-skip-tls-verify': optional(z.boolean()),
  'tls-server-name': Text,
  'proxy-url': Text,
  extensions: optional(z.array(z.object({ name: z.string(), extension: z.unknown() }))),
});
export type Cluster = Partial<z.infer<typeof Cluster>>;

const Exec = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: Texts,
  env: optional(z.array(z.object({ name: z.string(), value: z.string() }))),
  installHint: Text,
  provideClusterInfo: optional(z.boolean()),
  interactiveMode: Text,
});
export type Exec = z.infer<typeof Exec>;

const User = z.object({
  token: Text,
  tokenFile: Text,
  'client-certificate': Text,
  'client-certificate-data': Text,
  'client-key': Text,
  'client-key-data': Text,
  username: Text,
  password: Text,
  as: Text,
  'as-uid': Text,
  'as-groups': Texts,
  'as-user-extra': optional(z.record(z.string(), z.array(z.string()))),
  'auth-provider': optional(z.object({ name: z.string(), config: z.record(z.string(), z.string()).optional() })),
  exec: optional(Exec),
});
export type User = Partial<z.infer<typeof User>>;

const Context = z.object({ cluster: Text, user: Text });
const Entries = optional(z.array(z.looseObject({ name: Text })));
const File = z.object({ 'current-context': Text, clusters: Entries, users: Entries, contexts: Entries });
type File = z.infer<typeof File> & { path: string };

async function readFile(path: string, mustExist: boolean): Promise<File[]> {
  const refusal = (cause: string): Fault => new Fault('InvalidInput', `cannot read the kubeconfig ${path}: ${cause}`);
  // It may be a pipe, as in `--kubeconfig <(…)`.
  const bytes = await buffer(createReadStream(path, { end: MAX_BYTES })).catch((error: unknown) => {
    if (mustExist || codeOf(error) !== 'ENOENT') throw refusal(fileCause(error));
  });
  if (!bytes) return [];
  if (bytes.length > MAX_BYTES) throw refusal(`it is larger than ${MAX_BYTES} bytes`);
  const text = textOf(bytes, path);
  let content: unknown;
  try {
    content = parseYaml(text, { logLevel: 'error', uniqueKeys: false, merge: true });
  } catch {
    // The parser's message quotes the line, which may hold a token.
    throw refusal('it is not YAML');
  }
  return [{ path, ...parse(File, content ?? {}, `the kubeconfig ${path}`) }];
}

/** The first entry with this name, whole, and a function that resolves a path as its own file does. */
function entryOf<T>(
  files: File[],
  kind: 'cluster' | 'user' | 'context',
  name: string | undefined,
  schema: z.ZodType<T>,
): [T, (path: string | undefined) => string | undefined] | undefined {
  for (const file of files) {
    const entry = file[`${kind}s`]?.find((each) => each.name === name);
    if (!entry) continue;
    const value = parse(schema, entry[kind] ?? {}, `${kind} "${name}" of the kubeconfig ${file.path}`);
    return [value, (path) => path && resolve(dirname(file.path), path)];
  }
  return undefined;
}

function userIn(files: File[], name: string | undefined): User {
  const [user, beside] = entryOf(files, 'user', name, User) ?? [];
  if (!user || !beside) return {};
  const { exec } = user;
  return {
    ...user,
    tokenFile: beside(user.tokenFile),
    'client-certificate': beside(user['client-certificate']),
    'client-key': beside(user['client-key']),
    exec: exec && /[/\\]/.test(exec.command) ? { ...exec, command: beside(exec.command) ?? '' } : exec,
  };
}

/** The cluster and the user that kubectl would take. */
export async function readKubeconfig(
  { kubeconfig, context: wanted }: { kubeconfig?: string; context?: string },
  env: NodeJS.ProcessEnv,
): Promise<{ cluster: Cluster & { server: string }; user: User }> {
  const listed = env['KUBECONFIG']?.split(delimiter).filter(Boolean) ?? [];
  const paths = kubeconfig
    ? [kubeconfig]
    : listed.length > 0
      ? listed
      : [join(env['HOME'] || homedir(), '.kube', 'config')];
  const files = (await Promise.all([...new Set(paths)].map((path) => readFile(path, path === kubeconfig)))).flat();
  const lacks = (what: string): Fault =>
    new Fault('InvalidInput', `the kubeconfig ${paths.join(delimiter)} ${what}; see \`kubectl config get-contexts\``);
  if (files.length === 0) throw lacks('does not exist');
  const name = wanted || files.find((file) => file['current-context'])?.['current-context'];
  const [context] = (name && entryOf(files, 'context', name, Context)) || [];
  if (!context) throw lacks(name ? `has no context "${name}"` : 'has no current context');
  const [cluster, beside] = entryOf(files, 'cluster', context.cluster, Cluster) ?? [];
  if (!cluster?.server || !beside) throw lacks(`has no server for context "${name}"`);
  return {
    cluster: { ...cluster, server: cluster.server, 'certificate-authority': beside(cluster['certificate-authority']) },
    user: userIn(files, context.user),
  };
}
