import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { socketPath } from './kms-node.ts';

export const STATIC_MODES = ['aescbc', 'aesgcm', 'secretbox'] as const;

export const KmsProvider = z.strictObject({
  apiVersion: z.string().optional(),
  name: z.string().min(1),
  endpoint: z.string(),
  cachesize: z.int().optional(),
  timeout: z.string().optional(),
});

/** One key of one resource. Its name is part of the prefix of every value that it has written, and so never changes. */
export type Key =
  | { mode: 'identity'; name: string }
  | { mode: (typeof STATIC_MODES)[number]; name: string; secret: string }
  | { mode: 'kms'; name: string; provider: z.infer<typeof KmsProvider> };

/** How one resource is stored. Plaintext is always readable. */
export interface Rule {
  /** One of `keys`, or nothing for plaintext. */
  writer: Key | undefined;
  /** Newest first, and hand-written ones last. */
  keys: Key[];
  /** Names an unbroken stretch of revisions with this writer. A migration counts only within its own. */
  epoch: string;
  /** It is being decrypted, and may then be dropped. */
  leaving: boolean;
}

/** By resource. */
export type Rules = ReadonlyMap<string, Rule>;

/** The id that a key's name stands for. Most hand-written names stand for none. */
export function idOf(key: Key): number | undefined {
  const [, digits] = (key.mode === 'kms' ? /^([1-9]\d{0,14})_/ : /^([1-9]\d{0,14})$/).exec(key.name) ?? [];
  return digits === undefined ? undefined : Number(digits);
}

/** The id of the file that a key needs on each node, if our plugin serves it. */
function sealedIdOf(key: Key): number | undefined {
  const id = idOf(key);
  return id && key.mode === 'kms' && key.provider.endpoint.endsWith(socketPath('/', id)) ? id : undefined;
}

export const keysIn = (rules: Rules): Key[] => [...rules.values()].flatMap(({ keys }) => keys);
export const idsIn = (rules: Rules): number[] => keysIn(rules).flatMap((key) => idOf(key) ?? []);
export const sealedIdsIn = (rules: Rules): number[] => [
  ...new Set(keysIn(rules).flatMap((key) => sealedIdOf(key) ?? [])),
];

export const encrypts = (key: Key): boolean => key.mode !== 'identity';

export const sameKey = (a: Key | undefined, b: Key | undefined): boolean => isDeepStrictEqual(a, b);

/** Two keys under one prefix. The API server would try the wrong one, and AES-CBC cannot always tell. */
export const clash = (a: Key, b: Key): boolean => a.mode === b.mode && a.name === b.name && !sameKey(a, b);

export const holds = (rule: Rule | undefined, key: Key): boolean =>
  rule?.keys.some((each) => sameKey(each, key)) ?? false;

/** Each key once, in a rule's order. */
export const ranked = (keys: Key[]): Key[] =>
  keys
    .filter((key, at) => keys.findIndex((other) => sameKey(other, key)) === at)
    .toSorted((a, b) => (idOf(b) ?? 0) - (idOf(a) ?? 0));

/** For people: the id, or a hand-written key's name. */
export const labelOf = (key: Key | undefined): string => (key ? `${idOf(key) ?? key.name.slice(0, 63)}` : 'identity');
