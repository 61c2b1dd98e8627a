// A node's config.yaml: an EncryptionConfiguration, under comments that say which files it may replace.
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { Fault, parseJson } from '../fault.ts';
import { bodyOf, byResource, rulesIn } from './encryption-providers.ts';
import type { Rules } from './encryption-rules.ts';

/** Every node's file has to fit into one Secret. */
export const MAX_FILE_BYTES = 64 * 1024;

const MARK = '# hsm-secrets/1 ';

const Lineage = z.object({
  revision: z.int().positive(),
  /** The hashes of the files that this one was computed from. No file occurs twice, so none is taken for another. */
  parents: z.array(z.string()),
  /** By resource: the parent's epoch in which it was migrated. Only that allows a key to be left out. */
  migrated: z.array(z.tuple([z.string(), z.string()])),
});
export type Lineage = z.infer<typeof Lineage>;

const Header = Lineage.extend({ epochs: z.array(z.tuple([z.string(), z.string()])), leaving: z.array(z.string()) });

export interface ConfigFile {
  bytes: Buffer;
  /** As an API server reports it. */
  hash: string;
  rules: Rules;
  /** Whether it began as a file of ours. */
  marked: boolean;
  /** Nothing, unless it is exactly as the hooks wrote it. */
  lineage: Lineage | undefined;
}

export const hashOf = (content: string | Buffer): string =>
  `sha256:${createHash('sha256').update(content).digest('hex')}`;

/** Fails with InvalidInput, and quotes no key. */
export function parseFile(bytes: Buffer, what: string): ConfigFile {
  if (bytes.length > MAX_FILE_BYTES) throw new Fault('InvalidInput', `${what}: larger than ${MAX_FILE_BYTES} bytes`);
  const text = bytes.toString();
  const [first = '', second = ''] = text.split('\n', 2);
  const marked = first.startsWith(MARK);
  if (!marked && first.startsWith('# hsm-secrets/')) throw new Fault('InvalidInput', `${what}: from a later release`);
  const file = { bytes, hash: hashOf(bytes), marked, rules: rulesIn(text, what), lineage: undefined };
  if (first !== MARK + hashOf(text.slice(first.length + 1))) return file;

  const { epochs, leaving, ...lineage } = parseJson(Header, second.slice(2), what);
  const rules = new Map(
    [...file.rules].map(([name, rule]) => [
      name,
      { ...rule, epoch: new Map(epochs).get(name) ?? '', leaving: leaving.includes(name) },
    ]),
  );
  return { ...file, rules, lineage };
}

/** The same rules and lineage always give the same bytes. */
export function renderFile(rules: Rules, lineage: Lineage): ConfigFile {
  const header: z.infer<typeof Header> = {
    ...lineage,
    epochs: byResource(rules).map(([name, { epoch }]) => [name, epoch]),
    leaving: byResource(rules).flatMap(([name, { leaving }]) => (leaving ? [name] : [])),
  };
  const rest = `# ${JSON.stringify(header)}\n# Do not edit: a lost key makes the cluster unreadable.\n${bodyOf(rules)}`;
  return parseFile(Buffer.from(`${MARK}${hashOf(rest)}\n${rest}`), 'the next configuration');
}

/** The first line of a file with no lineage. Once one is put in place, no earlier migration is believed. */
export const restoreMark = (source: ConfigFile): string => `${MARK}for a restored etcd, from ${source.hash}\n`;
