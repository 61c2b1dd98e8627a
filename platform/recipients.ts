import { ECDH } from 'node:crypto';
import { bech32 } from '@scure/base';

/** The bytes of each kind of key that age seals to without a plugin, by its prefix. */
const KEY_BYTES = new Map([
  ['age', 32],
  ['age1tag', 33],
  ['age1pq', 1216],
  ['age1tagpq', 1249],
]);

export const isPostQuantum = (recipient: string): boolean => /^age1(tag)?pq1/.test(recipient);

function isIntact(recipient: string, bytes: number | undefined): boolean {
  try {
    const key = bech32.fromWords(bech32.decodeUnsafe(recipient, false)?.words ?? []);
    if (recipient.startsWith('age1tag1')) ECDH.convertKey(key, 'prime256v1');
    return key.length === bytes;
  } catch {
    return false;
  }
}

/** Why nothing can be sealed to a recipient, and the fix. It is not quoted, since it could be a private key. */
export function flawOf(recipient: string): string | undefined {
  const bytes = KEY_BYTES.get(recipient.slice(0, recipient.lastIndexOf('1')));
  if (bytes && isIntact(recipient, bytes)) return undefined;
  if (!recipient.startsWith('age1'))
    return 'is not a public age key; those start with "age1", and `age-keygen -y FILE` prints that of a key file';
  if (!bytes && bech32.decodeUnsafe(recipient, false))
    return 'needs an age plugin, which the operator cannot run; use a key from `age-keygen`, or one that starts with "age1tag1"';
  return 'is not a public age key, since it is cut short or mistyped; copy it again';
}

export const usableOf = (recipients: string[] = []): string[] => recipients.filter((each) => !flawOf(each));

/**
 * The recovery keys for something that cannot be made again, such as etcd's key. One bad entry does not stop the others.
 * If all are bad they are kept, so that sealing fails: its result would replace one that can be recovered.
 */
export function recoveryKeysOf(recipients: string[] = []): string[] {
  const usable = usableOf(recipients);
  return usable.length > 0 ? usable : recipients;
}
