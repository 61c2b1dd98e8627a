import { deepEqual, equal, ok } from 'node:assert/strict';
import { createECDH } from 'node:crypto';
import { armor } from 'age-encryption';
import fc from 'fast-check';
import { openBackup } from '../../../platform/backup.ts';
import { openValue, sealValue } from '../../../agent/envelope/sealed-value.ts';
import { tokenIdentity } from '../../../agent/envelope/token-identity.ts';
import { Kek, openKeyFile } from '../../../agent/kms-plugin/kek.ts';
import { OpenKeys } from '../../../agent/kms-plugin/open-keys.ts';
import { LIMITS } from '../../../api/secret.ts';
import { MAX_BACKUP_BYTES } from '../../../api/wire/backup.ts';
import { openFor, seal } from '../../../platform/envelope.ts';
import { golden, goldenJson, IDENTITY, RECIPIENT } from '../golden.ts';
import { anyText, bytes, damagedJson, mutated, oneOf, words } from '../mutate.ts';
import { MARKER, outcomeOf } from '../oracle.ts';

const AGE_WORDS = words(
  `\n \r\n ->␣ ---␣ ␣ = A ->␣a\n\n ->␣scrypt␣AAAAAAAAAAAAAAAAAAAAAA␣30\n\n X25519 p256tag ${MARKER}`,
);
const ARMOR_WORDS = words('\n \r\n ␣ = A - _ -----BEGIN -----END␣AGE␣ENCRYPTED␣FILE-----');

const member = goldenJson('pool/member-1.json');
const tokenKey = createECDH('prime256v1');
tokenKey.setPrivateKey(member.objects[0].CKA_VALUE.base64, 'base64');
/** The golden token's key, with the ECDH done in software. */
const KEYS = [IDENTITY, tokenIdentity(tokenKey.getPublicKey(), async (other) => tokenKey.computeSecret(other))];

const BACKUPS = [golden('backup-1/backup.age'), Buffer.from(member.sealedToToken, 'base64')];
const CONTENTS = await Promise.all(BACKUPS.map((file) => openBackup(file, KEYS)));

export const { metadata: OWNER, spec } = goldenJson('sealed-1/hsmsecret.json');
export const SEALED = Buffer.from(spec.sources[0].sealed.bytes, 'base64');

const kek = new Kek(7, Buffer.alloc(32, 7));
const wrapped = goldenJson('kms-1/wrapped.json');
const CIPHERTEXT = Buffer.from(wrapped.ciphertext, 'base64');
const KEY_FILE = golden('kms-1/7.age');
const KEY = await openKeyFile(7, KEY_FILE, KEYS);
const openKeys = new OpenKeys();
openKeys.add({ id: 7, digest: '' }, KEY);

export const envelopes = {
  'a damaged backup never opens': {
    runs: 60,
    input: mutated(BACKUPS, AGE_WORDS, MAX_BACKUP_BYTES),
    async check(file) {
      const backup = await outcomeOf(() => openBackup(file, KEYS));
      deepEqual(backup, CONTENTS[BACKUPS.findIndex((each) => each.equals(file))]);
      return backup;
    },
  },
  'an intact backup of any content gives every value, or is refused': {
    runs: 25,
    input: damagedJson(CONTENTS, MAX_BACKUP_BYTES / 16, fc.constantFrom(MARKER, 'QQ==', 'QR==', 'QQ')),
    async check(content) {
      const backup = await outcomeOf(async () => openBackup(await seal('backup', content, [RECIPIENT]), KEYS));
      if (!backup) return false;
      // No token gives a key of this name, and refusing the backup for it would lose the rest.
      const valuesIn = ({ secrets }) =>
        secrets.map(({ data }) => Object.entries(data).filter(([key]) => key !== '__proto__'));
      deepEqual(valuesIn(backup), valuesIn(JSON.parse(content)));
      return true;
    },
  },
  'a damaged sealed value is never another value': {
    runs: 60,
    input: fc.oneof(
      mutated([SEALED], AGE_WORDS, LIMITS.valueBytes).map((file) => file.toString('base64')),
      mutated([SEALED.toString('base64'), armor.encode(SEALED)], ARMOR_WORDS, LIMITS.valueBytes).map(String),
    ),
    async check(sealed) {
      const value = await outcomeOf(() => openValue('key', sealed, OWNER, KEYS));
      ok(value === undefined || value === 'AP+A');
      return value;
    },
  },
  'an envelope opens for its own purpose and scope alone': {
    runs: 15,
    input: fc.tuple(bytes(200), fc.oneof(oneOf('shop/api shop/* * shop/ap shop/api␣ shop/api\n'), anyText)),
    async check([value, scope]) {
      const sealed = await outcomeOf(() => sealValue(value, [RECIPIENT], scope));
      if (!sealed) return false;
      const opened = await outcomeOf(() => openValue('key', sealed, OWNER, KEYS));
      equal(opened, ['shop/api', 'shop/*', '*'].includes(scope) ? value.toString('base64') : undefined);
      equal(await openFor('kek', Buffer.from(sealed, 'base64'), KEYS, [scope]), undefined);
      return opened !== undefined;
    },
  },
  'a damaged key file never opens': {
    runs: 25,
    input: mutated([KEY_FILE], AGE_WORDS, LIMITS.valueBytes),
    async check(file) {
      const key = await outcomeOf(() => openKeyFile(7, file, KEYS));
      deepEqual(key, file.equals(KEY_FILE) ? KEY : undefined);
      return key;
    },
  },
  'a damaged KMS ciphertext never decrypts': {
    runs: 150,
    input: fc.tuple(
      fc.oneof(fc.constant(wrapped.keyId), mutated([wrapped.keyId], [MARKER], 1024).map(String)),
      fc.oneof(mutated([CIPHERTEXT], ['\x01'], 65_536), bytes(40)),
    ),
    async check([keyId, ciphertext]) {
      const plaintext = await outcomeOf(() => openKeys.decrypt(keyId, ciphertext));
      const intact = keyId === wrapped.keyId && ciphertext.equals(CIPHERTEXT);
      equal(plaintext?.toString(), intact ? wrapped.plaintext : undefined);
      return plaintext;
    },
  },
  'a KMS plaintext comes back, from a ciphertext that an API server takes': {
    runs: 25,
    input: bytes(1100),
    async check(plaintext) {
      const ciphertext = await outcomeOf(() => kek.encrypt(plaintext));
      ok(!ciphertext || (ciphertext.length <= 1024 && kek.decrypt(ciphertext).equals(plaintext)));
      return ciphertext;
    },
  },
};
