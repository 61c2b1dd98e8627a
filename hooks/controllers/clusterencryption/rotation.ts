// When a new key is made, and when an old one is deleted.
import { KEPT_KEYS } from '../../../api/wire/encryption.ts';
import { encrypts, idOf, idsIn, keysIn, type Rules, sameKey } from '../../../api/wire/encryption-rules.ts';
import type { Survey } from './convergence.ts';
import { keyFor, type NewKey, type StoredKey } from './key-secret.ts';
import type { World } from './world.ts';

const idsOnNodes = ({ files, servers }: Survey): number[] => [
  ...files.flatMap(({ rules }) => idsIn(rules)),
  ...servers.flatMap(({ report }) => report?.keys.map(({ id }) => id) ?? []),
];

/** Its id is above every one that etcd or a node knows, since a restore makes etcd forget the latest. */
export function newKey(world: World, found: Survey, internalReason: string, abandons?: number): NewKey {
  const { wish, keys, invalidKeys, published } = world;
  const ids = [
    ...keys.map(({ id }) => id),
    ...invalidKeys,
    ...(published ? idsIn(published.rules) : []),
    ...idsOnNodes(found),
  ];
  const recipients = wish.type === 'kms' ? wish.recipients : [];
  return {
    id: 1 + Math.max(0, ...ids),
    mode: wish.type,
    internalReason,
    externalReason: wish.reason,
    recipients,
    abandons,
  };
}

/** Whether some node knows another key by this one's id. */
export function isContested(key: StoredKey, rules: Rules, { wish }: World, { servers }: Survey): boolean {
  const named = [...rules].some(([resource, { keys }]) =>
    keys.some((other) => idOf(other) === key.id && !sameKey(other, keyFor(key, resource, wish.dir))),
  );
  const files = servers.flatMap(({ report }) => report?.keys ?? []);
  return named || files.some(({ id, sealed }) => id === key.id && sealed !== key.material);
}

/** Why the newest key Secret cannot be the next write key. */
export function reasonToReplace(rules: Rules, world: World, found: Survey): string | undefined {
  const [latest] = world.keys;
  const [invalid, named] = [Math.max(0, ...world.invalidKeys), Math.max(0, ...idsIn(rules))];
  if (invalid > (latest?.id ?? 0)) return `key-secret-${invalid}-is-invalid`;
  if (named > (latest?.id ?? 0)) return `encryption-config-key-${named}-not-backed-by-secret`;
  if (!latest) return world.wish.type === 'identity' && keysIn(rules).length === 0 ? undefined : 'key-does-not-exist';
  return isContested(latest, rules, world, found)
    ? `encryption-config-key-${latest.id}-not-backed-by-secret`
    : undefined;
}

/** Why the spec asks for another key than this one. */
export function reasonToChange(latest: StoredKey, rules: Rules, { wish }: World): string | undefined {
  if (latest.mode !== wish.type) return 'encryption-mode-changed';
  if (wish.type === 'kms' && wish.recipients.length > 0 && wish.recipients.join() !== latest.recipients.join())
    return 'kms-recipients-changed';
  // With encryption off, a rotation drops the last real key, and with it the need for the plugin.
  const useful = wish.type !== 'identity' || keysIn(rules).some(encrypts);
  return useful && wish.reason && wish.reason !== latest.externalReason ? 'external-reason-changed' : undefined;
}

/** The interval counts from the end of the write key's first migration. */
export function rotationDue(rules: Rules, { wish, state }: World): Date | undefined {
  if (wish.type === 'identity' || wish.intervalSeconds === 0) return undefined;
  const ends = [...rules.keys()].map((resource) => Date.parse(state.migrated.get(resource)?.at ?? '') || 0);
  return new Date(Math.min(...ends) + wish.intervalSeconds * 1000);
}

export function keysToPrune(rules: Rules, { keys }: World): number[] {
  const named = idsIn(rules);
  return keys.flatMap(({ id }) => (named.includes(id) ? [] : [id])).slice(KEPT_KEYS);
}

/** The keys that stored data may need, when a file of unknown history is all that the nodes have. */
export function keysSinceMigration({ keys, state, wish }: World): StoredKey[] {
  const floor = Math.min(...wish.resources.map((resource) => state.migrated.get(resource)?.key ?? 0));
  const used = keys.filter(({ id }) => !keys.some(({ abandons }) => abandons === id));
  return used.slice(0, used.filter(({ id }) => id >= floor).length + 1);
}
