// The fixtures are one member of a pool that has revoked a token, before and after its records moved to its node.
// They are never regenerated: a new format gets a new one.
import { createDecipheriv, createECDH, createHash, hkdfSync } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pkcs11 from 'pkcs11js';
import * as assert from 'uvu/assert';
import { openValue } from '../../../agent/envelope/sealed-value.ts';
import { Sequences } from '../../../agent/store/disk/checkpoints.ts';
import { foldersIn } from '../../../agent/store/disk/folder.ts';
import { decodeRecord } from '../../../agent/store/record.ts';
import { packagePath } from '../../../platform/package.ts';
import { fakeCheckpoints } from '../../fakes/disk.ts';
import { FAKE_PIN, FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { scratch, suite } from '../../suite.ts';
import { openToken } from '../envelope/live-pool.ts';

const test = suite('record format 2');
const fixture = (path) => JSON.parse(readFileSync(packagePath('test/fixtures', path), 'utf8'));
const [onToken, onNode] = [fixture('record-format-2/token.json'), fixture('disk-1/member.json')];
const bytes = (base64) => Buffer.from(base64, 'base64');

function keyOf({ testKey }) {
  const key = createECDH('prime256v1');
  key.setPrivateKey(bytes(testKey));
  return key;
}

function tokenOf(golden) {
  const token = new FakeToken({ serial: 'A' });
  const half = (kind, attribute, value) =>
    new Map([
      [pkcs11.CKA_CLASS, kind],
      [pkcs11.CKA_LABEL, Buffer.from('hsm-secrets-envelope-1')],
      [pkcs11.CKA_ID, Buffer.of(1)],
      [attribute, value],
    ]);
  token.objects.add(half(pkcs11.CKO_PRIVATE_KEY, pkcs11.CKA_VALUE, bytes(golden.testKey)));
  token.objects.add(half(pkcs11.CKO_PUBLIC_KEY, pkcs11.CKA_EC_POINT, keyOf(golden).getPublicKey()));
  for (const [label, value] of Object.entries(golden.objects)) token.plant(label, bytes(value), 'hsm-secrets');
  return token;
}

async function assertOpensWhole(golden, options) {
  const own = await openToken(new FakeLibrary([tokenOf(golden)]).module(), { pin: FAKE_PIN, ...options });
  const { storage, tokenReplica, keyring } = own.opened;
  for (const record of golden.records)
    assert.equal(await storage.store.fetch(record.head.path, record.head.id), record);
  assert.equal([storage.store.heads.size, storage.store.damaged(), storage.disk?.doubt], [3, [], undefined]);
  assert.equal([tokenReplica.membership, keyring.generations], [golden.membership, golden.generations]);
  const object = { namespace: 'shop', name: 'api' };
  for (const sealed of golden.sealed)
    assert.is(await openValue('key', sealed, object, await keyring.openers()), btoa('sealed'));
  return storage;
}

test('a token opens from the objects that it was first written with', () => assertOpensWhole(onToken));

test('a folder opens from its first files, and is held to its sequence in the state Secret', async () => {
  const root = scratch();
  mkdirSync(join(root, onNode.folder));
  for (const [name, value] of Object.entries(onNode.files))
    writeFileSync(join(root, onNode.folder, name), bytes(value));
  const sequences = Sequences.parse(JSON.parse(onNode.state['disks.v1']));
  const optionsAt = (more) => ({
    pin: FAKE_PIN,
    folders: foldersIn(root),
    checkpoints: fakeCheckpoints(new Map(sequences.map(([disk, sequence]) => [disk, sequence + more]))),
  });
  assert.is((await assertOpensWhole(onNode, optionsAt(0))).place, 'node');
  const behind = await openToken(new FakeLibrary([tokenOf(onNode)]).module(), optionsAt(1));
  assert.match(behind.opened.storage.disk.doubt, 'put back');
});

test('the page of formats is enough to decrypt a record', () => {
  const x = createHash('sha256').update('hsm-secrets/records/2 point 2').digest();
  const secret = keyOf(onToken).computeSecret(Buffer.concat([Buffer.of(2), x]));
  const key = Buffer.from(hkdfSync('sha256', secret, '', 'hsm-secrets/records/2 cipher', 32));
  const chunks = Object.entries(onToken.objects).filter(([label]) => label.endsWith('.1.0'));
  const found = chunks.map(([label, value]) => {
    const stored = bytes(value);
    const decipher = createDecipheriv('aes-256-gcm', key, stored.subarray(0, 12));
    decipher.setAAD(Buffer.from(label)).setAuthTag(stored.subarray(-16));
    return decodeRecord(Buffer.concat([decipher.update(stored.subarray(12, -16)), decipher.final()]));
  });
  const [newest] = onToken.records.filter(({ head }) => head.path === 'shop/db');
  assert.equal(
    found.find(({ head }) => head.id === newest.head.id),
    newest,
  );
  const id = createHash('sha256').update(keyOf(onToken).getPublicKey()).digest('base64url').slice(0, 11);
  assert.ok(`hsms2.${id}.key` in onToken.objects);
});

test.run();
