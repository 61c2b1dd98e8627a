// Between rules and the body of an EncryptionConfiguration.
import { LRUCache } from 'lru-cache';
import { parse as parseYaml, stringify } from 'yaml';
import * as z from 'zod';
import { Fault, parse } from '../fault.ts';
import { ResourceName } from '../kinds/cluster-encryption.ts';
import {
  clash,
  encrypts,
  idOf,
  type Key,
  keysIn,
  KmsProvider,
  ranked,
  type Rule,
  type Rules,
  sameKey,
  STATIC_MODES,
} from './encryption-rules.ts';

const TYPE = { apiVersion: 'apiserver.config.k8s.io/v1', kind: 'EncryptionConfiguration' } as const;

/** The identity provider has no name, so a key that turns encryption off is noted behind it, as this AES-GCM key. */
const ZERO = Buffer.alloc(16).toString('base64');

const keysOfLength = (...lengths: number[]): z.ZodOptional<z.ZodType<{ keys: { name: string; secret: string }[] }>> => {
  const secret = z
    .string()
    .refine((text) => lengths.includes(Buffer.from(text, 'base64').length), `not ${lengths.join(' or ')} bytes`);
  return z.strictObject({ keys: z.array(z.strictObject({ name: z.string().min(1), secret })).min(1) }).optional();
};

const Provider = z
  .strictObject({
    identity: z.strictObject({}).optional(),
    aescbc: keysOfLength(16, 24, 32),
    aesgcm: keysOfLength(16, 24, 32),
    secretbox: keysOfLength(32),
    kms: KmsProvider.optional(),
  })
  .refine((provider) => Object.keys(provider).length === 1, 'not exactly one provider');
type Provider = z.infer<typeof Provider>;

const Configuration = z.strictObject({
  apiVersion: z.literal(TYPE.apiVersion),
  kind: z.literal(TYPE.kind),
  resources: z.array(z.strictObject({ resources: z.array(ResourceName).min(1), providers: z.array(Provider).min(1) })),
});

function keysOf(provider: Provider): Key[] {
  if (provider.kms) return [{ mode: 'kms', name: provider.kms.name, provider: provider.kms }];
  return STATIC_MODES.flatMap((mode) => provider[mode]?.keys.map((key) => ({ mode, ...key })) ?? []);
}

function ruleOf(providers: Provider[]): Rule {
  const plain = providers.findIndex(({ identity }) => identity);
  const keys = providers.flatMap((provider, at) =>
    keysOf(provider).map((key): Key => {
      const note = plain >= 0 && at > plain && key.mode === 'aesgcm' && key.secret === ZERO && idOf(key);
      return note ? { mode: 'identity', name: key.name } : key;
    }),
  );
  return { writer: plain === 0 ? undefined : keys[0], keys: ranked(keys), epoch: '', leaving: false };
}

/** Why these rules cannot be written as a file that is safe to load, if they cannot. */
export function flawOf(rules: Rules): string | undefined {
  for (const [resource, { keys }] of rules) {
    const twice = keys.find((key) => keys.some((other) => clash(key, other)));
    if (twice) return `${resource} has two different ${twice.mode} keys of one name`;
  }
  // Each resource gets an entry of its own, and the API server takes each KMS name once.
  const names = keysIn(rules).flatMap(({ mode, name }) => (mode === 'kms' ? [name] : []));
  if (new Set(names).size === names.length) return undefined;
  return 'one kms provider serves several resources; move them to a static key by hand first';
}

function parseRules(text: string, what: string): Rules {
  let document: unknown;
  try {
    document = parseYaml(text, { version: '1.1', logLevel: 'error' });
  } catch {
    throw new Fault('InvalidInput', `${what}: not one valid YAML document`);
  }
  // The API server joins the providers of a resource that is listed twice.
  const providers = new Map<string, Provider[]>();
  for (const entry of parse(Configuration, document, what).resources)
    for (const name of entry.resources) providers.set(name, [...(providers.get(name) ?? []), ...entry.providers]);
  const rules = new Map([...providers].map(([resource, each]) => [resource, ruleOf(each)]));
  const flaw = flawOf(rules);
  if (flaw) throw new Fault('InvalidInput', `${what}: ${flaw}`);
  return rules;
}

/** The same few files are looked at again and again. */
const parsed = new LRUCache<string, Rules>({ max: 32 });

/** Fails with InvalidInput, and quotes no key. */
export function rulesIn(text: string, what: string): Rules {
  const rules = parsed.get(text) ?? parseRules(text, what);
  parsed.set(text, rules);
  return rules;
}

function providerOf(key: Key): Provider {
  if (key.mode === 'kms') return { kms: key.provider };
  if (key.mode === 'identity') return { aesgcm: { keys: [{ name: key.name, secret: ZERO }] } };
  return { [key.mode]: { keys: [{ name: key.name, secret: key.secret }] } };
}

function providersOf({ writer, keys }: Rule): Provider[] {
  const readers = keys.filter((key) => encrypts(key) && !sameKey(key, writer)).map(providerOf);
  const notes = keys.filter((key) => !encrypts(key)).map(providerOf);
  return writer
    ? [providerOf(writer), ...readers, { identity: {} }, ...notes]
    : [{ identity: {} }, ...readers, ...notes];
}

export const byResource = (rules: Rules): [string, Rule][] => [...rules].toSorted(([a], [b]) => (a < b ? -1 : 1));

export function bodyOf(rules: Rules): string {
  const resources = byResource(rules).map(([name, rule]) => ({ resources: [name], providers: providersOf(rule) }));
  return stringify(
    { ...TYPE, resources },
    { defaultStringType: 'QUOTE_DOUBLE', defaultKeyType: 'PLAIN', lineWidth: 0, aliasDuplicateObjects: false },
  );
}
