import { hash as digest } from 'node:crypto';
import { createRequire } from 'node:module';
import type * as Bcrypt from 'bcryptjs';
import { type Bytes, repaired, toBuffer, toText } from '../bytes.ts';
import { type Call, type Library, takes } from '../call.ts';
import { salted } from '../crypto/salted.ts';
import { fail } from '../failure.ts';

const load: (name: 'bcryptjs') => typeof Bcrypt = createRequire(import.meta.url);
const STEPS_PER_HASH = 1_400_000;
export const LONGEST_PASSWORD = 72;

/** Where Sprig would give the text of an error in place of a hash, these fail. */
function hash(name: string, call: Call, password: Bytes): Bytes {
  if (password.length > LONGEST_PASSWORD) fail(`a password has at most ${LONGEST_PASSWORD} bytes`);
  if (repaired(password) !== password) fail('a password must be UTF-8');
  return salted(name, call, STEPS_PER_HASH, (salts) => {
    const { encodeBase64, hashSync } = load('bcryptjs');
    return hashSync(toText(password), `$2a$10$${encodeBase64(salts('salt'), 16)}`);
  });
}

function htpasswd(call: Call): Bytes {
  const [user, password, algorithm = 'bcrypt'] = call.from(0, (at) => call.string(at));
  if (user?.includes(':')) fail('a user name cannot contain ":"');
  if (algorithm === 'sha') return `${user}:{SHA}${digest('sha1', toBuffer(password ?? ''), 'base64')}`;
  return algorithm === 'bcrypt'
    ? `${user}:${hash('htpasswd', call, password ?? '')}`
    : fail('the algorithm is "bcrypt" or "sha"');
}

export const passwords: Library = {
  bcrypt: takes(1, (call) => hash('bcrypt', call, call.string(0))),
  htpasswd: { least: 2, most: 3, run: htpasswd },
};
