// When a new key is made, and when an old one is deleted.
import { KEPT_KEYS } from '../../../api/wire/encryption.ts';
import { encrypts, idOf, idsIn, keysIn, type Rules, sameKey, sealedIdsIn } from '../../../api/wire/encryption-rules.ts';
import type { Survey } from './convergence.ts';
import { keyFor, type NewKey, type StoredKey } from './key-secret.ts';
import type { World } from './world.ts';

/**
 * An API server compacts etcd's history within ten minutes. The second key waits for that, since it is stored under the
 * first, and no snapshot should have both that and the first in plaintext.
 */
const FIRST_KEY_SECONDS = 15 * 60;

const idsOnNodes = ({ files, servers }: Survey): number[] => [
  ...files.flatMap(({ rules }) => idsIn(rules)),
  ...servers.flatMap(({ report }) => report?.keys.map(({ id }) => id) ?? []),
];

/** Its id is above every one that etcd or a node knows, since a restore makes etcd forget the latest. */
export function newKey(world: World, found: Survey, internalReason: string, abandons?: number): NewKey {
  const { desired, keys, invalidKeys, published } = world;
  const ids = [
    ...keys.map(({ id }) => id),
    ...invalidKeys,
    ...(published ? idsIn(published.rules) : []),
    ...idsOnNodes(found),
  ];
  const recipients = desired.type === 'kms' ? desired.recipients : [];
  return {
    id: 1 + Math.max(0, ...ids),
    mode: desired.type,
    internalReason,
    externalReason: desired.reason,
    recipients,
    abandons,
  };
}

/** Whether some node knows another key by this one's id. */
export function isContested(key: StoredKey, rules: Rules, { desired }: World, { servers }: Survey): boolean {
  const named = [...rules].some(([resource, { keys }]) =>
    keys.some((other) => idOf(other) === key.id && !sameKey(other, keyFor(key, resource, desired.dir))),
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
  if (!latest)
    return world.desired.type === 'identity' && keysIn(rules).length === 0 ? undefined : 'key-does-not-exist';
  return isContested(latest, rules, world, found)
    ? `encryption-config-key-${latest.id}-not-backed-by-secret`
    : undefined;
}

/** Why the spec asks for another key than this one. */
export function reasonToChange(latest: StoredKey, rules: Rules, { desired }: World): string | undefined {
  if (latest.mode !== desired.type) return 'encryption-mode-changed';
  if (desired.type === 'kms' && desired.recipients.length > 0 && desired.recipients.join() !== latest.recipients.join())
    return 'kms-recipients-changed';
  // With encryption off, a rotation drops the last real key, and with it the need for the plugin.
  const useful = desired.type !== 'identity' || keysIn(rules).some(encrypts);
  return useful && desired.reason && desired.reason !== latest.externalReason ? 'external-reason-changed' : undefined;
}

/**
 * A node needs every key in its file to start, and the file keeps the previous write key. So a new pool or recovery key
 * opens them all only after a second rotation.
 */
export function reasonToRetire(rules: Rules, { keys, desired }: World): string | undefined {
  const listed = keys.filter(({ id }) => sealedIdsIn(rules).includes(id));
  const isStale = ({ recipients }: StoredKey): boolean => desired.recipients.some((each) => !recipients.includes(each));
  return desired.type === 'kms' && listed.some(isStale) ? 'kms-recipients-changed' : undefined;
}

/** The first key that Secrets are encrypted with was itself stored in a Secret, before any was encrypted. */
function wasStoredInPlaintext(rules: Rules): boolean {
  const { writer, keys = [] } = rules.get('secrets') ?? {};
  return writer !== undefined && writer.mode !== 'kms' && keys.filter(encrypts).length === 1;
}

/** The interval counts from the end of the write key's first migration. */
export function rotationDue(rules: Rules, { desired, state }: World): Date | undefined {
  if (desired.type === 'identity' || desired.intervalSeconds === 0) return undefined;
  const ends = [...rules.keys()].map((resource) => Date.parse(state.migrated.get(resource)?.at ?? '') || 0);
  const seconds = Math.min(desired.intervalSeconds, wasStoredInPlaintext(rules) ? FIRST_KEY_SECONDS : Infinity);
  return new Date(Math.min(...ends) + seconds * 1000);
}

export function keysToPrune(rules: Rules, { keys }: World): number[] {
  const named = idsIn(rules);
  return keys.flatMap(({ id }) => (named.includes(id) ? [] : [id])).slice(KEPT_KEYS);
}

/** The keys that stored data may need, when a file of unknown history is all that the nodes have. */
export function keysSinceMigration({ keys, state, desired }: World): StoredKey[] {
  const floor = Math.min(...desired.resources.map((resource) => state.migrated.get(resource)?.key ?? 0));
  const used = keys.filter(({ id }) => !keys.some(({ abandons }) => abandons === id));
  return used.slice(0, used.filter(({ id }) => id >= floor).length + 1);
}
