import { randomBytes } from 'node:crypto';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { pluginSocket } from '../../../agent/kms-plugin/token-folder.ts';
import { configPath, keptFolder, keyPath, socketEndpoint, socketsFolder } from '../../../api/wire/kms-node.ts';
import { DEV_PIN } from '../../../dev/softhsm.ts';
import { execute } from '../../command.ts';
import { eventually, suite } from '../../suite.ts';
import { Node, poolToken, triesOf } from './node.ts';

const test = suite('the KMS plugin, on SoftHSM');
let node;
test.beforeEach(async () => (node = await Node.create()));
test.afterEach(() => node.stop());

const refusal = (call) => call.then(() => 'it succeeded', String);
const filesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());

test('serves each key as its file appears, to its owner alone, and goes on with the token pulled', async () => {
  const objects = () => filesIn(node.token.folder).filter((path) => /-[0-9a-f]+\.object$/.test(path));
  const before = objects();
  await node.start();
  const key = await node.addKey(1);
  await node.serves(1);
  const first = await node.stored(1);
  assert.equal(await node.call(1, 'Status'), { version: 'v2', healthz: 'ok', keyId: first.keyId });
  await node.addKey(2);
  await node.serves(1, 2);
  assert.is.not((await node.stored(2)).keyId, first.keyId);

  const run = socketsFolder(node.dir);
  const modes = ['.', ...readdirSync(run)].map(
    (name) => `${name} ${statSync(join(run, name)).mode.toString(8).slice(-3)}`,
  );
  assert.equal(modes, ['. 700', 'control.sock 600', 'kms-1.sock 600', 'kms-2.sock 600']);
  await eventually(() => !existsSync(pluginSocket(node.pinFile)));
  assert.equal(objects(), before);
  for (const content of [...filesIn(node.root).map((path) => readFileSync(path)), Buffer.from(node.log)])
    assert.not.ok([key, key.toString('base64'), key.toString('hex')].some((form) => content.includes(form)));

  node.unplug();
  rmSync(run, { recursive: true });
  await eventually.passes(() => first.reads());
  await (await node.stored(2)).reads();

  const altered = Buffer.concat([first.ciphertext, Buffer.of(0)]);
  assert.match(await refusal(node.call(1, 'Decrypt', { ...first, ciphertext: altered })), /INVALID_ARGUMENT.*altered/);
  assert.match(await refusal(node.call(1, 'Decrypt', { ...first, keyId: 'other' })), /has not opened the key/);
  assert.match(await refusal(node.call(1, 'Decrypt')), /has not opened the key/);
  const second = await execute(process.execPath, node.command);
  assert.match(second.errors, 'another KMS plugin serves');
  await first.reads();
});

test('has no socket for a key that it cannot open, says why, and serves the others', async () => {
  await node.addKey(1);
  await node.start();
  await node.serves(1);
  node.unplug();
  await node.restart('SIGKILL');
  await node.waits(1, 'NoToken', 'plug in');
  assert.not.ok(node.hasSocket(1));
  await eventually.passes(() => assert.match(node.log, 'this node has no token'));

  rmSync(node.pinFile);
  node.plug();
  await node.waits(1, 'PinMissing', node.pinFile);
  await node.addKey(2, { recipients: node.recipients.slice(-1) });
  await node.addKey(3, { key: randomBytes(16) });
  copyFileSync(keyPath(node.dir, 1), keyPath(node.dir, 4));
  writeFileSync(keyPath(node.dir, 5), readFileSync(keyPath(node.dir, 1)).subarray(0, -1));
  mkdirSync(keyPath(node.dir, 6));
  // As PowerShell saves it.
  writeFileSync(node.pinFile, `\uFEFF${DEV_PIN}\r\n`, 'utf16le');
  const causes = ['other keys', 'is not key 3', 'is not key 4', 'cut short', 'not a regular file'];
  for (const [at, cause] of causes.entries()) await node.waits(at + 2, 'InvalidInput', cause);
  await node.serves(1);
  assert.equal(readdirSync(socketsFolder(node.dir)), ['control.sock', 'kms-1.sock']);
});

test('a key file that is replaced, damaged or deleted loses nothing, also after a restart', async () => {
  for (const id of [1, 2, 3]) await node.addKey(id);
  const configure = (...ids) =>
    writeFileSync(configPath(node.dir), ids.map((id) => socketEndpoint(node.dir, id)).join());
  configure(1, 2, 3);
  await node.start();
  await node.serves(1, 2, 3);
  const stored = [await node.stored(1), await node.stored(2), await node.stored(3)];

  await node.addKey(1);
  writeFileSync(keyPath(node.dir, 2), 'damaged');
  rmSync(keyPath(node.dir, 3));
  await eventually(async () => (await node.call(1, 'Status')).keyId !== stored[0].keyId);
  stored.push(await node.stored(1));
  for (const { reads } of stored) await reads();
  await node.restart();
  await node.serves(1, 2, 3);
  for (const { reads } of stored) await reads();
  assert.is((await node.call(1, 'Status')).keyId, stored[3].keyId);

  configure(1, 2);
  await node.restart();
  await node.serves(1, 2);
  assert.is(readdirSync(keptFolder(node.dir)).length, 4);
});

test('a wrong PIN is offered once through a crash loop, and again only on the word of a person', async () => {
  const attempts = () => {
    const ledger = filesIn(dirname(node.pinFile)).find((path) => path.endsWith('.json'));
    return JSON.parse(readFileSync(ledger, 'utf8')).logins.attempts;
  };
  writeFileSync(node.pinFile, `${DEV_PIN} \n`);
  await node.addKey(1);
  await node.start();
  await node.waits(1, 'PinRefused', /refused the PIN.*spaces around the PIN.*--on-node/);
  const first = attempts();
  assert.is(await triesOf(node.token), 'low');

  // The same serial number with clean flags: SoftHSM does not count, so this is what shows a second try.
  await node.stop('SIGKILL');
  node.unplug();
  node.token = await poolToken();
  node.plug();
  for (let crash = 0; crash < 2; crash++) {
    await node.restart('SIGKILL');
    await node.waits(1, 'PinRefused');
  }
  assert.equal([attempts(), await triesOf(node.token)], [first, 'clean']);

  await node.hsm.refused(['pin', 'retry', 'other', '--dir', node.dir], 3, `it has ${node.token.serial}`);
  await node.hsm.refused(['pin', 'retry', node.token.serial, '--dir', node.dir], 5, 'refused the PIN');
  assert.is(await triesOf(node.token), 'low');
  writeFileSync(node.pinFile, DEV_PIN);
  await node.serves(1);
  assert.equal([attempts(), await triesOf(node.token)], [[], 'clean']);
});

test('offers no untested PIN to a token that has had a wrong one elsewhere, until a person says so', async () => {
  const { library, env } = node.token.source;
  await node.hsm.refused(['--module', library, 'list'], 5, 'refused the PIN', { env: { ...env, HSM_PIN: 'wrong' } });
  await node.addKey(1);
  await node.start();
  await node.waits(1, 'PinRefused', 'wrong PIN elsewhere');
  await node.hsm(['pin', 'retry', node.token.serial, '--on-node', '--dir', node.dir]);
  await node.serves(1);
});

test('recover hands over the keys from a recovery key, or from another token, and writes nothing', async () => {
  const recover = ['encryption', 'recover', '--dir', node.dir];
  const byKey = [...recover, '--identity', node.recoveryFile];
  await node.hsm.refused(byKey, 3, 'has no key file');
  await node.addKey(1);
  await node.hsm.refused(byKey, 5, 'start its KMS plugin');
  assert.match((await node.hsm([...byKey, '--dry-run'])).output, 'It opens key 1.');
  await node.start();
  await node.serves(1);
  const { reads } = await node.stored(1);

  node.unplug();
  await node.addKey(2, { recipients: node.token.recipients });
  await node.restart();
  await node.waits(1, 'NoToken');
  const files = filesIn(node.dir);
  await node.hsm.refused(recover, 1, 'this node has no token');
  const partly = await node.hsm.refused(byKey, 1, /2\.age: the kek was sealed to other keys/);
  assert.match(partly.output, 'The plugin serves key 1.');
  await reads();
  assert.equal(filesIn(node.dir), files);

  const { library, env } = (await poolToken()).source;
  const whole = await node.hsm([...recover, '--module', library], { env: { ...env, HSM_PIN: DEV_PIN } });
  assert.equal([whole.output, node.hasSocket(2)], ['The plugin serves keys 1, 2.\n', true]);
});

test.run();
