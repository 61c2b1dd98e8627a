import { createHmac, createSecretKey, hash } from 'node:crypto';
import { keyOf, type ObjectName } from '../../api/names.ts';

/** A digest of something about one object. It is keyed, so a weak value cannot be guessed from it. */
export type Digest = (object: ObjectName, content: unknown) => string;

export function digestWith(key: string): Digest {
  const keyId = hash('sha256', key).slice(0, 8);
  const secret = createSecretKey(Buffer.from(key));
  return (object, content) => {
    const mac = createHmac('sha256', secret).update(JSON.stringify([keyOf(object), content]));
    return `hmac:${keyId}:${mac.digest('hex').slice(0, 32)}`;
  };
}

/** A name for anything that is JSON. It is not keyed, so one that derives from a credential stays in memory. */
export const fingerprintOf = (...parts: unknown[]): string => hash('sha256', JSON.stringify(parts), 'base64url');

const withSortedKeys = (_key: string, value: unknown): unknown =>
  value && typeof value === 'object' && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)))
    : value;

/** The same for two values that the API server would store alike, whatever the order of their keys. */
export const jsonFingerprint = (value: unknown): string => fingerprintOf(JSON.stringify(value, withSortedKeys));

export const sameJson = (a: unknown, b: unknown): boolean => jsonFingerprint(a ?? null) === jsonFingerprint(b ?? null);

/** Which key made a digest. It is empty for a text that is not one. */
export const keyIdOf = (digest: string): string => /^hmac:(\w+):/.exec(digest)?.[1] ?? '';
