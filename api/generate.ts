import { randomBytes, randomInt, randomUUID } from 'node:crypto';
import type { Generator } from './kinds/delivery.ts';

/** They need no quoting in a URL, a shell or a configuration file. */
const LETTERS_AND_DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789';

export const randomPassword = (length: number, characters = LETTERS_AND_DIGITS): string =>
  Array.from({ length }, () => characters[randomInt(characters.length)]).join('');

/** A new value, in base64. */
export function generateValue({ type = 'password', length = 32, characters }: Generator): string {
  if (type === 'bytes') return randomBytes(length).toString('base64');
  return btoa(type === 'uuid' ? randomUUID() : randomPassword(length, characters));
}
