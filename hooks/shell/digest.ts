import { createHash, createHmac, createSecretKey } from 'node:crypto';
import { keyOf, type ObjectName } from '../../api/names.ts';

/** A digest of something about one object. It is keyed, so a weak value cannot be guessed from it. */
export type Digest = (object: ObjectName, content: unknown) => string;

export function digestWith(key: string): Digest {
  const keyId = createHash('sha256').update(key).digest('hex').slice(0, 8);
  const secret = createSecretKey(Buffer.from(key));
  return (object, content) => {
    const mac = createHmac('sha256', secret).update(JSON.stringify([keyOf(object), content]));
    return `hmac:${keyId}:${mac.digest('hex').slice(0, 32)}`;
  };
}
