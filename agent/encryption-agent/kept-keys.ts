// A restored etcd needs the keys of its date, and the Secrets that hold those are encrypted with them. So each node
// keeps them too, as a configuration that is ready to be put in place.
import { KEPT_KEYS } from '../../api/wire/encryption.ts';
import {
  clash,
  encrypts,
  idOf,
  type Key,
  keysIn,
  ranked,
  type Rule,
  type Rules,
} from '../../api/wire/encryption-rules.ts';

const nameOf = (key: Key): string => `${idOf(key) ?? `${key.mode}:${key.name}`}`;

/** The current rules, with the newest of the keys that they no longer name. */
export function withKeptKeys(current: Rules, earlier: Rules): Rules {
  const inUse = new Set(keysIn(current).map(nameOf));
  const retired = new Set(
    ranked(keysIn(earlier).filter(encrypts))
      .map(nameOf)
      .filter((name) => !inUse.has(name)),
  );
  const kept = new Set([...inUse, ...[...retired].slice(0, KEPT_KEYS)]);

  const rules = new Map<string, Rule>(current);
  for (const [resource, rule] of earlier) {
    const { writer, keys = [] } = current.get(resource) ?? {};
    const old = rule.keys.filter(
      (key) => encrypts(key) && kept.has(nameOf(key)) && !keys.some((own) => clash(own, key)),
    );
    if (old.length > 0) rules.set(resource, { ...rule, writer, keys: ranked([...keys, ...old]) });
  }
  return rules;
}
