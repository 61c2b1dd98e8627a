import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { condaProgram } from '../../dev/programs.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { openBackup } from '../../platform/backup.ts';
import { packagePath } from '../../platform/package.ts';
import { realToken } from '../agent/store/real-token.ts';
import { succeed } from '../command.ts';
import { suite } from '../suite.ts';
import { directToken } from './token.ts';

const GOLDEN = packagePath('test/fixtures/backup-1/backup.age');
const KEY = packagePath('test/fixtures/backup-1/test-key.txt');
const RECIPIENT = /age1\w+/.exec(readFileSync(KEY, 'utf8'))[0];
const [IDENTITY] = /AGE-SECRET-KEY-\w+/.exec(readFileSync(KEY, 'utf8'));
const test = suite('backup and restore');

test('a backup of format 1 restores onto a blank token', async () => {
  const { hsm } = await directToken();
  assert.equal((await hsm.json(`restore ${GOLDEN} --identity ${KEY}`)).created, ['app', 'shop/db']);
  const { data, binaryData, metadata } = await hsm.json('get shop/db');
  assert.equal(
    [data, binaryData, metadata],
    [{ empty: '', password: 'héllo ☃' }, { bytes: 'AP+A' }, { description: 'orders' }],
  );
  assert.equal((await hsm.json(`restore ${GOLDEN} --identity ${KEY}`)).same, ['app', 'shop/db']);
});

test('a backup of format 2 restores each version under its number', async () => {
  const { hsm } = await directToken();
  await hsm(`restore ${packagePath('test/fixtures/backup-2/backup.age')} --identity ${KEY}`);
  const { secrets } = await openBackup((await hsm(`backup - --recipient ${RECIPIENT}`)).bytes, [IDENTITY]);
  const versions = [secrets[0], ...secrets[0].earlier].map(({ version, data }) => [version, atob(data.password)]);
  assert.equal(versions, [
    [3, 'third'],
    [2, 'second'],
  ]);
  assert.equal(secrets[0].metadata, { description: 'orders' });
});

test('a value that a new pool made up does not pass for a restored one', async () => {
  const { hsm } = await directToken();
  const restore = `restore ${packagePath('test/fixtures/backup-2/backup.age')} --identity ${KEY}`;
  await hsm('create shop/db --from-literal password=generated');
  await hsm.refused(restore, 6, /not restored.*shop\/db/);
  await hsm(`${restore} --overwrite`);
  assert.is((await hsm.json('get shop/db')).version, 3);
});

test('a dry run, and a truncated or altered backup, write nothing', async () => {
  const { hsm, cwd, objects } = await directToken();
  const whole = readFileSync(GOLDEN);
  const flipped = (at) => whole.map((byte, index) => byte ^ Number(index === at));
  for (const bytes of [
    whole.subarray(0, -1),
    whole.subarray(0, 100),
    flipped(whole.length - 40),
    flipped(60),
    Buffer.alloc(0),
    Buffer.concat([whole, Buffer.of(10)]),
  ]) {
    writeFileSync(join(cwd, 'bad.age'), bytes);
    await hsm.refused(`restore bad.age --identity ${KEY}`, 1, /cut short or altered|sealed to other keys/);
  }
  assert.match((await hsm(`restore ${GOLDEN} --identity ${KEY} --dry-run`)).output, 'create  shop/db');
  assert.equal(objects(), []);
});

test('newer data is replaced only when asked, and older data at once', async () => {
  const old = await directToken();
  await old.hsm('create app --from-literal key=old');
  const { hsm } = await directToken({ cwd: old.cwd });
  for (const value of ['first', 'saved']) await hsm(`create app --from-literal key=${value}`);
  await hsm(`backup saved.age --recipient ${RECIPIENT}`);
  await hsm('create app --from-literal key=newer');
  assert.equal((await hsm.json(`restore saved.age --identity ${KEY}`)).kept, ['app']);
  assert.is((await hsm('get app --key key')).output, 'newer\n');
  await hsm(`restore saved.age --identity ${KEY} --overwrite`);
  await old.hsm(`restore saved.age --identity ${KEY}`);
  for (const each of [hsm, old.hsm]) assert.is((await each('get app --key key')).output, 'saved\n');
});

test('with no recovery key it warns, the token alone opens it, and no file is replaced unasked', async () => {
  const { hsm } = await directToken();
  await hsm('create app --from-literal key=value');
  assert.match((await hsm('backup own.age')).errors, /Read 1 of 1\n.*only this pool's tokens/);
  await hsm('delete app --force');
  await hsm.refused('backup own.age', 6, 'own.age exists');
  assert.equal((await hsm.json('restore own.age')).created, ['app']);
});

test("--force replaces a token's own backup, and a blank token does not replace another's", async () => {
  const { hsm, cwd } = await directToken();
  writeFileSync(join(cwd, 'nightly.age'), '');
  for (let night = 0; night < 2; night++) await hsm('backup nightly.age --force');
  writeFileSync(join(cwd, 'nightly.age'), readFileSync(GOLDEN));
  await hsm.refused('backup nightly.age --force', 6, "another pool's last backup");
  assert.equal(readFileSync(join(cwd, 'nightly.age')), readFileSync(GOLDEN));
});

test('a record that cannot be read fails a backup, unless a partial one is asked for', async () => {
  const { hsm, cwd, source } = await directToken();
  await hsm('create app --from-literal key=value');
  realToken(source, DEV_PIN).plant([['hsms1.AAAAAAAAAAA.00000000.1.1.0', 'not a record', 'hsm-secrets']]);
  await hsm.refused(`backup out.age --recipient ${RECIPIENT}`, 5, /no backup was written.*is damaged/);
  assert.not.ok(existsSync(join(cwd, 'out.age')));
  assert.is((await hsm.json(`backup out.age --recipient ${RECIPIENT} --partial`)).secrets, 1);
  assert.match((await hsm(`restore out.age --identity ${KEY} --dry-run`)).errors, /may be old or short.*is damaged/);
});

test('a private key given as a recipient is refused without being shown', async () => {
  const [secret] = /AGE-SECRET-KEY-\w+/.exec(readFileSync(KEY, 'utf8'));
  const { errors } = await (
    await directToken()
  ).hsm.refused(`backup out.age --recipient ${secret}`, 1, 'not a public age key');
  assert.not.match(errors, secret);
});

test.run();

const stock = suite('stock age');
const age = condaProgram('age');

stock('it opens a backup with the recovery key', async () => {
  const { hsm } = await directToken();
  await hsm('create app --from-literal key=value');
  const { output } = await succeed(age, ['--decrypt', '--identity', KEY], {
    input: (await hsm(`backup - --recipient ${RECIPIENT}`)).bytes,
  });
  const [first, json] = output.split('\n');
  assert.is(first, 'hsm-secrets/1 backup pool');
  assert.equal(JSON.parse(json).secrets[0].data, { key: btoa('value') });
});

stock.run(age ? undefined : 'age is not on PATH, and there is no micromamba to install it');
