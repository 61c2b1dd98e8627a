import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Decrypter, generateIdentity, identityToRecipient } from 'age-encryption';
import { bech32 } from '@scure/base';
import * as assert from 'uvu/assert';
import { seal, unseal } from '../../../platform/envelope.ts';
import { fromConda } from '../../../dev/programs.ts';
import { fails, scratch, suite } from '../../suite.ts';
import { softHsmToken } from '../store/real-token.ts';
import { openToken } from './live-pool.ts';

/** age encrypts in chunks of this size, each with a tag of 16 bytes. */
const CHUNK = 64 * 1024;

function onSoftHsm(name) {
  const test = suite(name);
  test.before(async (context) => {
    context.module = (await softHsmToken()).module();
    const { keyring } = (await openToken(context.module)).opened;
    await keyring.ensureKey();
    Object.assign(context, { keyring, recipient: keyring.recipient, keys: await keyring.openers() });
  });
  test.after(({ module }) => module.close());
  return test;
}

const test = onSoftHsm('an envelope');

test("the token's own key opens it", async ({ recipient, keys }) => {
  assert.match(recipient, /^age1tag1[a-z0-9]{59}$/);
  for (const content of ['', 'pässword\n', 'x'.repeat(3 * CHUNK)])
    assert.is(await unseal('backup', await seal('backup', content, [recipient]), keys), content);
});

test('a token keeps its one key when it is opened again', async ({ module, recipient }) => {
  await module.exclusively(() => module.restart());
  const token = await openToken(module);
  await token.opened.keyring.ensureKey();
  assert.is(token.opened.keyring.recipient, recipient);
  assert.is((await token.opened.keyring.openers()).length, 1);
  await token.close();
});

test('any one of its recipients opens it, and nobody else', async ({ recipient, keys }) => {
  const [recovery, stranger] = [await generateIdentity(), await generateIdentity()];
  const file = await seal('backup', 'text', [await identityToRecipient(recovery), recipient]);
  assert.is(await unseal('backup', file, keys), 'text');
  assert.is(await unseal('backup', file, [recovery]), 'text');
  await fails(unseal('backup', file, [stranger]), 'InvalidInput', /sealed to other keys/);
  await fails(unseal('backup', file, []), 'InvalidInput', /sealed to other keys/);
});

test('its plaintext starts with its purpose and scope', async () => {
  const identity = await generateIdentity();
  const decrypter = new Decrypter();
  decrypter.addIdentity(identity);
  const file = await seal('backup', 'text', [await identityToRecipient(identity)]);
  assert.is(await decrypter.decrypt(file, 'text'), 'hsm-secrets/1 backup pool\ntext');
});

test('it opens for no other purpose or scope', async ({ recipient, keys }) => {
  const file = await seal('identity', 'text', [recipient], 'shop');
  assert.is(await unseal('identity', file, keys, 'shop'), 'text');
  for (const purpose of ['identities', 'backup']) await fails(unseal(purpose, file, keys, 'shop'), 'InvalidInput');
  for (const scope of [undefined, '', 'sho', 'shop2', 'shop\ntext'])
    await fails(unseal('identity', file, keys, scope), 'InvalidInput');
});

test('a scope cannot pass for another by holding a line break', async ({ recipient, keys }) => {
  await fails(seal('backup', 'text', [recipient], 'shop\nmore'), 'InvalidInput', /scope/);
  const file = await seal('backup', 'more\ntext', [recipient], 'shop');
  await fails(unseal('backup', file, keys, 'shop\nmore'), 'InvalidInput', /scope/);
});

test('it is refused when cut short anywhere, or with any byte changed or added', async ({ recipient, keys }) => {
  const file = await seal('backup', 'text', [recipient]);
  for (let at = 0; at < file.length; at++) {
    await fails(unseal('backup', file.subarray(0, at), keys), 'InvalidInput');
    await fails(unseal('backup', file.with(at, file[at] ^ 1), keys), 'InvalidInput');
  }
  await fails(unseal('backup', Buffer.concat([file, Buffer.of(0)]), keys), 'InvalidInput', /cut short or altered/);
});

test('a long one is refused when whole chunks are missing', async ({ recipient, keys }) => {
  const file = await seal('backup', 'x'.repeat(2 * CHUNK), [recipient]);
  const lastChunk = 'hsm-secrets/1 backup pool\n'.length + 16;
  for (const missing of [lastChunk, lastChunk + CHUNK + 16])
    await fails(unseal('backup', file.subarray(0, -missing), keys), 'InvalidInput', /cut short or altered/);
});

test('it is never sealed to nobody, or to something that is no public key', async () => {
  await fails(seal('backup', 'text', []), 'InvalidInput', /no recipient/);
  const offTheCurve = bech32.encode('age1tag', bech32.toWords(Buffer.alloc(33, 255).fill(2, 0, 1)), false);
  for (const recipient of ['', 'age1', offTheCurve, await generateIdentity()]) {
    const fault = await fails(seal('backup', 'text', [recipient]), 'InvalidInput', /not a public age key/);
    assert.not.match(fault.message, /AGE-SECRET-KEY/);
  }
});

test('a malformed identity is blamed, and not the file', async ({ recipient }) => {
  const file = await seal('backup', 'text', [recipient]);
  await fails(unseal('backup', file, ['AGE-SECRET-KEY-1NONSENSE']), 'InvalidInput', /an identity is not an age key/);
});

test.run();

const bin = fromConda('age', ['age']);
const stock = onSoftHsm('stock age');
const age = (args, input) => execFileSync(join(bin, 'age'), args, { input });

stock("the token opens what it sealed to the token's recipient", async ({ recipient, keys }) => {
  const other = await identityToRecipient(await generateIdentity());
  const file = age(['-r', other, '-r', recipient], 'hsm-secrets/1 backup pool\ntext');
  assert.match(file.toString('latin1'), '-> p256tag ');
  assert.is(await unseal('backup', file, keys), 'text');
});

stock('a file of its own, with no first line, is not opened for anyone', async ({ recipient, keys }) => {
  await fails(unseal('backup', age(['-r', recipient], 'private'), keys), 'InvalidInput', /not a backup/);
});

stock('it opens an envelope with a recovery key', async ({ recipient }) => {
  const [identity, keyFile] = [await generateIdentity(), join(scratch(), 'key.txt')];
  writeFileSync(keyFile, identity);
  const file = await seal('backup', 'text', [recipient, await identityToRecipient(identity)]);
  assert.is(age(['-d', '-i', keyFile], file).toString(), 'hsm-secrets/1 backup pool\ntext');
});

stock.run(bin ? undefined : 'age could not be installed from conda-forge; that needs micromamba');
