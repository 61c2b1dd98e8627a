import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { tryLock } from '../../agent/pkcs11/folder-lock.ts';
import { commandPath } from '../../dev/layout.ts';
import { DEV_PIN, initialiseToken } from '../../dev/softhsm.ts';
import { plugin } from '../command.ts';
import { eventually, suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite('direct mode');

test('a blank token is initialised, once, and its SO-PIN kept in a private file', async () => {
  const { hsm, cwd } = await directToken({ blank: true });
  await hsm.refused('list', 5, /no initialised token; its token folder is .*store, so check SOFTHSM2_CONF/);
  const { serial } = await hsm.json('init --so-pin-file so-pin');
  assert.is(statSync(join(cwd, 'so-pin')).mode & 0o777, 0o600);
  await hsm('create kept --from-literal key=value');
  await hsm.refused(`init --so-pin-file so-pin --token ${serial}`, 5, 'choose one token without a PIN');
  await hsm(`pin unblock ${serial} --so-pin-file so-pin`, { env: { HSM_PIN: 'another-pin' } });
  assert.is((await hsm('get kept --key key', { env: { HSM_PIN: 'another-pin' } })).output, 'value\n');
});

test('create merges, --replace replaces, and rollback undoes it', async () => {
  const { hsm } = await directToken();
  await hsm('create app --from-literal a=1 --from-file b=- --description orders', { input: 'piped\n' });
  await hsm('create app --interactive', { input: 'c\r\n typed \r\n\r\n' });
  const { data, metadata } = await hsm.json('get app');
  assert.equal([data, metadata], [{ a: '1', b: 'piped\n', c: ' typed ' }, { description: 'orders' }]);
  assert.match(
    (await hsm('create app --replace --diff --from-literal a=2')).output,
    'changed   a\nremoved   b\nremoved   c\n',
  );
  assert.equal((await hsm.json('get app')).data, { a: '2' });
  assert.is((await hsm.json('rollback app')).version, 4);
  assert.equal((await hsm.json('get app')).data, data);
});

test('what export prints, import reads back exactly, in every format', async () => {
  const { hsm } = await directToken();
  const values = {
    quotes: `it's "so" \\n $HOME \`id\``,
    lines: 'one\r\ntwo\n',
    hash: ' # ',
    number: '007',
    empty: '',
    kind: 'no',
  };
  await hsm('import first -f - --format json', { input: JSON.stringify(values) });
  for (const format of ['env', 'json', 'yaml', 'secret']) {
    const { output: input } = await hsm(`export first --format ${format}`);
    await hsm(`import from-${format} -f - --format ${format === 'secret' ? 'yaml' : format}`, { input });
    assert.equal((await hsm.json(`get from-${format}`)).data, values, format);
  }
});

test('a value comes from a pipe or is generated, and a key is renamed', async () => {
  const { hsm } = await directToken();
  const { output } = await hsm('create shop/db --from-stdin piped --generate a --generate b=40 --manifest', {
    input: 'value\r\n',
  });
  assert.match(output, 'kind: HSMSecret\nmetadata:\n  name: db\n  namespace: shop\nspec:\n  hsmPath: shop/db\n');
  await hsm.refused('update shop/db --from-stdin piped', 1, 'standard input is empty');
  await hsm.refused('rename-key shop/db piped a', 6, 'already');
  await hsm('rename-key shop/db piped renamed');
  assert.match(
    JSON.stringify((await hsm.json('get shop/db')).data),
    /^\{"a":"\w{32}","b":"\w{40}","renamed":"value"\}$/,
  );
});

test('reads, dry runs and refused commands leave the token as it is', async () => {
  const { hsm, objects } = await directToken();
  await hsm('list');
  await hsm('create app --dry-run --from-literal a=1');
  assert.equal(objects(), []);
  await hsm('create app --from-literal a=1');
  const before = objects();
  await hsm('pool');
  await hsm.refused('delete app', 1, 'nothing was deleted', { input: 'y\n' });
  await hsm.refused('delete app --key b --force', 3, 'no key "b"');
  await hsm.refused('delete other --force', 3, 'no secret at "other"');
  await hsm.refused('update app --replace --from-literal a=2', 1, 'create --replace');
  await hsm.refused('create ../app --from-literal a=2', 1, 'the path');
  assert.not.match((await hsm.refused('create app --from-literl=a=hunter2', 1, 'unknown option')).errors, 'hunter2');
  assert.equal(objects(), before);
});

test('a refused PIN is remembered between runs, and nothing of the right one is', async () => {
  const { hsm, dir, cwd } = await directToken();
  const remembered = () =>
    readdirSync(join(dir, 'hsm-secrets')).flatMap(
      (file) => JSON.parse(readFileSync(join(dir, 'hsm-secrets', file), 'utf8')).attempts,
    );
  await hsm.refused('list', 5, 'refused the PIN', { env: { HSM_PIN: 'wrong-pin' } });
  const first = remembered();
  await hsm.refused('list', 5, 'not offered again', { env: { HSM_PIN: 'wrong-pin' } });
  assert.is(first.length, 1);
  assert.equal(remembered(), first);
  writeFileSync(join(cwd, 'pin'), `\uFEFF${DEV_PIN}\r\n`);
  await hsm('list --pin-file pin', { env: { HSM_PIN: '' } });
  assert.equal(remembered(), []);
  await hsm.refused('list', 1, 'needs the PIN', { env: { HSM_PIN: '' } });
});

test('of several tokens, none is offered the PIN on a guess', async () => {
  const { hsm, source, serial } = await directToken();
  await initialiseToken(source, 'second', 'another-pin');
  await hsm.refused('list', 1, serial);
  await hsm('list --token test');
});

test('commands that run at once take turns, so no acknowledged key is lost', async () => {
  const { hsm } = await directToken();
  await hsm('create app --from-literal first=v');
  const keys = Array.from({ length: 8 }, (_, at) => `k${at}`);
  await Promise.all(keys.map((key) => hsm(`update app --from-literal ${key}=v`)));
  const { data, version } = await hsm.json('get app');
  assert.equal([Object.keys(data).toSorted(), version], [['first', ...keys], 9]);
});

test('a command waits for one that has the token open, and says so', async () => {
  const { hsm, source, dir } = await directToken();
  await hsm('create app --from-literal key=first');
  const lock = openSync(join(dir, 'store'), 'r');
  assert.ok(tryLock(lock));
  const args = [commandPath('kubectl-hsm'), '--module', source.library, 'update', 'app', '--from-literal=key=second'];
  const waiting = spawn(process.execPath, args, { env: { ...source.env, HSM_PIN: DEV_PIN, XDG_STATE_HOME: dir } });
  let errors = '';
  waiting.stderr.on('data', (text) => (errors += text));
  await eventually(() => errors.includes('Waiting for another command')).finally(() => closeSync(lock));
  assert.equal(await once(waiting, 'exit'), [0, null]);
  assert.is((await hsm('get app --key key')).output, 'second\n');
});

test('a label that is longer than a token keeps still names it', async () => {
  for (const label of ['the-token-of-the-orders-database-in-staging', `a${'é'.repeat(20)}`]) {
    const { hsm } = await directToken({ blank: true });
    await hsm(`init --so-pin-file so-pin --label ${label}`);
    const [{ deviceInfo }] = (await hsm.json(`pool --token ${label}`)).tokens;
    assert.ok(label.startsWith(deviceInfo.label) && Buffer.byteLength(deviceInfo.label) > 30, deviceInfo.label);
    await hsm.refused(`list --token ${label.slice(0, 10)}`, 5, 'choose one');
  }
});

test('rotate-pin changes the PIN', async () => {
  const { hsm } = await directToken();
  await hsm.refused('rotate-pin', 1, 'differ', { input: `${DEV_PIN}\nnew-pin\nnew-pim\ny\n` });
  await hsm(`rotate-pin --old-pin ${DEV_PIN} --new-pin new-pin`, { input: 'y\n' });
  await hsm('list', { env: { HSM_PIN: 'new-pin' } });
});

test('a library that is no PKCS#11 module is named', () =>
  plugin(['--module', 'no-such-module.so'], { env: {} }).refused('list', 5, 'no-such-module.so'));

test.run();
