import { isMap, isNode, isScalar } from 'yaml';
import * as z from 'zod';
import { Fault, parse } from '../../api/fault.ts';
import { Key } from '../../api/secret.ts';
import { readText } from './file.ts';
import { checkKey, lineAt, refuseCiphertext } from './mistake.ts';
import { documentsIn } from './yaml-parse.ts';
import { valuesOfDocuments } from './yaml-value.ts';

export const MANIFEST_BYTES = 16 * 1024 * 1024;
const List = z.object({ items: z.array(z.unknown()) });
const Strings = z.record(z.string(), z.string()).nullish();

/** Keys are checked first, since zod would quote a wrong one, and drop `__proto__` silently. */
const keyed = (value: z.ZodType<string>): z.ZodType<Record<string, string>> =>
  z
    .unknown()
    .superRefine((map, context) => {
      const wrong = Object.keys(map instanceof Object ? map : {}).find((key) => !Key.safeParse(key).success);
      if (wrong !== undefined) context.addIssue(Key.safeParse(wrong).error?.issues[0]?.message ?? 'not a key');
    })
    .pipe(z.record(z.string(), value));

/** A Secret as it is written by hand, or printed by kubectl. */
export const SecretManifest = z.object({
  kind: z.literal('Secret'),
  metadata: z.object({ name: z.string(), namespace: z.string().nullish(), labels: Strings, annotations: Strings }),
  type: z.string().nullish(),
  // kubectl reads YAML 1.1, where `yes` and `on` are true.
  immutable: z.union([z.boolean(), z.stringbool()]).nullish(),
  data: keyed(
    z
      .string()
      .transform((text) => text.replaceAll(/\s/g, ''))
      .pipe(z.base64('not base64')),
  ).nullish(),
  stringData: keyed(z.string()).nullish(),
});
export type SecretManifest = z.infer<typeof SecretManifest>;

export const entriesOfManifest = ({ data, stringData }: SecretManifest): [string, Buffer | string][] =>
  Object.entries({
    ...Object.fromEntries(Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, 'base64')])),
    ...stringData,
  });

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|[{}]/gs;

/** kubectl takes JSON objects one after another, as `jq` prints them. Each becomes a document. */
function asDocuments(text: string): string {
  if (!/^\s*\{\s*"/.test(text)) return text;
  let depth = 0;
  return text.replace(JSON_TOKEN, (token, offset: number) => {
    depth += token === '{' ? 1 : token === '}' ? -1 : 0;
    return token === '}' && depth === 0 && /^\s*\{/.test(text.slice(offset + 1, offset + 256)) ? '}\n--- ' : token;
  });
}

export const manifestsIn = (text: string, name: string): unknown[] =>
  valuesOfDocuments(documentsIn(text, name, 'core'), text, name);

/** The objects in a file, as `kubectl get` prints them or a person writes them. */
export async function readManifests(path: string): Promise<unknown[]> {
  const text = asDocuments(refuseCiphertext(await readText(path, MANIFEST_BYTES), path));
  const manifests = manifestsIn(text, path).flatMap((document) => List.safeParse(document).data?.items ?? [document]);
  if (manifests.length > 0) return manifests;
  throw new Fault('InvalidInput', `${path === '-' ? 'standard input' : path} holds no manifest`);
}

/** The members of a flat map, or nothing if the file is a Secret manifest. */
function flatEntries(text: string, name: string): [key: string, value: string][] | undefined {
  const [root, another] = documentsIn(text, name, 'failsafe');
  if (another || !isMap(root))
    throw new Fault('InvalidInput', `${name} must hold one map of keys and values, or one Secret`);
  const values = new Map(Object.entries(valuesOfDocuments([root], text, name, true)[0] ?? {}));
  if (values.get('kind') === 'Secret' && values.get('apiVersion') === 'v1') return undefined;
  return root.items.map(({ key }) => {
    const where = (): string => lineAt(name, text, isNode(key) ? key.range[0] : 0);
    const member = isScalar(key) ? String(key.value) : '';
    const value: unknown = values.get(member);
    if (typeof value === 'string') return [checkKey(member, where), value];
    throw new Fault(
      'InvalidInput',
      `${where()}: a value must be text, not a map or a list; quote it, or use a | block`,
    );
  });
}

/** One entry per member of a flat map, or of a Secret manifest. Every value is text, so `007` and `no` stay as they are. */
export const parseYamlFile = (text: string, name: string): [key: string, value: Buffer | string][] =>
  flatEntries(text, name) ?? entriesOfManifest(parse(SecretManifest, manifestsIn(text, name)[0], name));
