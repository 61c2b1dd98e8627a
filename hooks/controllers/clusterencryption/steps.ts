// The steps from one configuration to the next. Each is safe while any server still runs the one before.
import { Fault } from '../../../api/fault.ts';
import { type ConfigFile, hashOf, renderFile } from '../../../api/wire/encryption-file.ts';
import { flawOf } from '../../../api/wire/encryption-providers.ts';
import { encrypts, holds, idsIn, ranked, type Rule, type Rules, sameKey } from '../../../api/wire/encryption-rules.ts';
import { keyFor, type StoredKey } from './key-secret.ts';
import type { DesiredState } from './world.ts';

/** An empty epoch is given a new one when the file is written. */
const PLAIN: Rule = { writer: undefined, keys: [], epoch: '', leaving: false };

/** The write key, and the one before it, for a backup of etcd that was taken just now. */
const KEYS_IN_USE = 2;

const mapped = (rules: Rules, change: (rule: Rule, resource: string) => Rule | undefined): Rules =>
  new Map([...rules].flatMap(([resource, rule]) => [change(rule, resource) ?? []].flat().map((to) => [resource, to])));

/** Every wanted resource can read these keys. One that is wanted again stops leaving before it is written with any. */
export function withReadKeys(rules: Rules, keys: StoredKey[], { resources, dir }: DesiredState): Rules {
  const next = new Map(rules);
  for (const resource of resources) {
    const rule = rules.get(resource) ?? PLAIN;
    const added = keys.map((key) => keyFor(key, resource, dir));
    next.set(resource, { ...rule, keys: ranked([...rule.keys, ...added]), leaving: false });
  }
  return next;
}

/** Wanted resources are written with this key, and the others in plaintext. */
export function withWriteKey(rules: Rules, key: StoredKey, { resources, dir }: DesiredState): Rules {
  return mapped(rules, (rule, resource) => {
    const leaving = !resources.includes(resource);
    const writer = leaving || key.mode === 'identity' ? undefined : keyFor(key, resource, dir);
    return { ...rule, writer, leaving, epoch: sameKey(writer, rule.writer) ? rule.epoch : '' };
  });
}

/** Only for rules whose every resource has been migrated. */
export const trimmed = (rules: Rules): Rules =>
  mapped(rules, (rule) => (rule.leaving ? undefined : { ...rule, keys: rule.keys.slice(0, KEYS_IN_USE) }));

/** Every key of every file, with the writers of the latest. Nothing is believed about what has been migrated. */
export function merged(files: ConfigFile[]): Rules {
  // Revisions start again after a restore, and ids do not.
  const topId = ({ rules }: ConfigFile): number => Math.max(0, ...idsIn(rules));
  const revision = ({ lineage }: ConfigFile): number => lineage?.revision ?? 0;
  const [latest] = files.toSorted(
    (a, b) => Number(b.marked) - Number(a.marked) || topId(b) - topId(a) || revision(b) - revision(a),
  );
  const all = new Map(files.flatMap(({ rules }) => [...rules]));
  return mapped(all, (_rule, resource) => {
    const keys = ranked(files.flatMap(({ rules }) => rules.get(resource)?.keys ?? []));
    return keys.some(encrypts) ? { ...PLAIN, keys, writer: latest?.rules.get(resource)?.writer } : undefined;
  });
}

export const sameRules = (a: Rules, b: Rules): boolean =>
  a.size === b.size &&
  [...a].every(([resource, { writer, keys, leaving }]) => {
    const other = b.get(resource);
    const sameKeys = other?.keys.length === keys.length && keys.every((key) => holds(other, key));
    return sameKeys && other.leaving === leaving && sameKey(other.writer, writer);
  });

/** The file that follows `parents`. `proof` is the rules whose migration allows keys to be left out. */
export function successor(rules: Rules, parents: ConfigFile[], proof?: Rules): ConfigFile | Fault {
  const flaw = flawOf(rules);
  if (flaw) return new Fault('ImportRefused', `the nodes' files cannot be joined: ${flaw}; repair them by hand`);
  const hashes = parents.map(({ hash }) => hash).toSorted();
  const epoch = hashOf(hashes.join()).slice(-16);
  try {
    return renderFile(
      mapped(rules, (rule) => ({ ...rule, epoch: rule.epoch || epoch })),
      {
        revision: 1 + Math.max(0, ...parents.map(({ lineage }) => lineage?.revision ?? 0)),
        parents: hashes,
        migrated: [...(proof ?? [])].map(([resource, rule]) => [resource, rule.epoch]),
      },
    );
  } catch (error) {
    return new Fault('ConfigurationRefused', `${Fault.from(error).message}; list fewer resources`);
  }
}
