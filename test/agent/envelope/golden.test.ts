import { readFileSync } from 'node:fs';
import { identityToRecipient } from 'age-encryption';
import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { openIdentities } from '../../../agent/envelope/keyring.ts';
import { openBackup } from '../../../platform/backup.ts';
import { FAKE_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { suite } from '../../suite.ts';
import { openToken } from './live-pool.ts';

// Tokens and backups in this format are in people's drawers. If a test here fails, mend the code, never the fixture.
const golden = JSON.parse(readFileSync(new URL('../../fixtures/pool/member-1.json', import.meta.url), 'utf8'));

const valueOf = (value) =>
  typeof value === 'string' ? Buffer.from(value) : value.base64 ? Buffer.from(value.base64, 'base64') : value;
const objectOf = (attributes) =>
  new Map(Object.entries(attributes).map(([name, value]) => [pkcs11[name], valueOf(value)]));

const test = suite('a member token in format 1');

test.before(async (context) => {
  const token = new FakeToken({ objects: new Set(golden.objects.map(objectOf)) });
  Object.assign(context, (await openToken(new FakeLibrary([token]).module(), { pin: FAKE_PIN })).opened);
});

test('its /token document gives its id, epoch, floor and roster', ({ tokenReplica }) => {
  assert.equal(tokenReplica.membership, golden.membership);
});

test('its key and its /identities document give the same recipients', ({ keyring }) => {
  assert.equal([keyring.recipient, keyring.identities], [golden.recipient, golden.identities]);
});

test("it opens a backup sealed to its key, or to its pool's identity, and the identities inside", async ({
  keyring,
}) => {
  const keys = await keyring.openers();
  for (const file of [golden.sealedToToken, golden.sealedToIdentity]) {
    const { secrets, identities } = await openBackup(Buffer.from(file, 'base64'), keys);
    assert.equal(secrets[0].data, { password: Buffer.from('golden').toString('base64') });
    const inside = await openIdentities(identities, keys);
    assert.equal(await Promise.all(inside.map((identity) => identityToRecipient(identity))), golden.identities);
  }
});

test.run();
