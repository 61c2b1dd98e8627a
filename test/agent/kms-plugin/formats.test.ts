import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { Kek, openKeyFile } from '../../../agent/kms-plugin/kek.ts';
import { JointLedger } from '../../../agent/kms-plugin/node-ledger.ts';
import { digestOf, memoryLedger } from '../../../agent/pin/ledger.ts';
import { keyIdOf } from '../../../api/wire/kms-node.ts';
import { packagePath } from '../../../platform/package.ts';
import { fails, suite } from '../../suite.ts';

const test = suite("the KMS plugin's formats");
const fixture = (path) => readFileSync(packagePath('test/fixtures', path));
const identities = String(fixture('backup-1/test-key.txt')).match(/AGE-SECRET-KEY-\w+/);
const golden = JSON.parse(fixture('kms-1/wrapped.json'));
const ciphertext = Buffer.from(golden.ciphertext, 'base64');
const key = () => openKeyFile(7, fixture('kms-1/7.age'), identities);

test('a key file and a ciphertext of version 1 open, under the same key_id', async () => {
  const kek = new Kek(7, await key());
  assert.equal([kek.keyId, String(kek.decrypt(ciphertext))], [golden.keyId, golden.plaintext]);
});

test('a ciphertext is refused with any byte changed, cut anywhere, or under another id', async () => {
  const kek = new Kek(7, await key());
  for (const at of ciphertext.keys()) {
    await fails(() => kek.decrypt(Buffer.from(ciphertext.with(at, ciphertext[at] ^ 1))), 'InvalidInput');
    await fails(() => kek.decrypt(ciphertext.subarray(0, at)), 'InvalidInput');
  }
  await fails(async () => new Kek(8, await key()).decrypt(ciphertext), 'InvalidInput');
});

test('a key file does not open under another id', () =>
  fails(openKeyFile(8, fixture('kms-1/7.age'), identities), 'InvalidInput', 'cannot be renamed'));

test('no ciphertext repeats, or is longer than an API server stores', async () => {
  const kek = new Kek(7, await key());
  assert.not.equal(kek.encrypt(Buffer.alloc(32)), kek.encrypt(Buffer.alloc(32)));
  assert.is(kek.encrypt(Buffer.alloc(995)).length, 1024);
  await fails(() => kek.encrypt(Buffer.alloc(996)), 'InvalidInput', 'longer than 995 bytes');
});

test('only <id>.age is a key file', () => {
  const names = ['12.age', '0.age', '012.age', '1.age.7.partial', '.1.age', '1e3.age', `${'9'.repeat(20)}.age`];
  assert.equal(names.map(keyIdOf), [12, ...Array(6).fill(undefined)]);
});

test("a node's ledger of version 1 is read, under the node's name", () => {
  const pinFile = packagePath('test/fixtures/kms-1/pin');
  const { accepted, attempts } = new JointLedger({ cluster: memoryLedger(), pinFile, node: 'cp-1' }).peek('a');
  assert.equal(
    [accepted, attempts.map(({ pin, place, outcome }) => [pin, place, outcome])],
    [digestOf('right', 'a'), [[digestOf('wrong', 'a'), 'cp-1|slot', 'refused']]],
  );
});

test.run();
