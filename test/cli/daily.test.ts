import { spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { expiryOf, LONGEST_CHAIN } from '../../agent/store/expiry.ts';
import { commandPath } from '../../dev/layout.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { dataOf } from '../agent/store/bench.ts';
import { endingIn } from '../certificates.ts';
import { suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite('the daily commands, in direct mode');

async function tokenWith(secrets) {
  const token = await directToken();
  for (const [path, value] of Object.entries(secrets))
    await token.hsm(['create', path, '--from-file', 'key=-', '--description', path], { input: value });
  return token;
}
const pathsOn = async (hsm) => (await hsm.json('list')).secrets;

test.alongside('cp and mv take a path or a folder, with its metadata, and no neighbour', async () => {
  const { hsm } = await tokenWith({ 'a/x': '1', 'a/deep/y': '2', 'ab/z': '3' });
  await hsm('cp a/x c/');
  await hsm('mv a b');
  assert.equal(await pathsOn(hsm), ['ab/z', 'b/deep/y', 'b/x', 'c/x']);
  const { data, metadata } = await hsm.json('get b/deep/y');
  assert.equal([data, metadata], [{ key: '2' }, { description: 'a/deep/y' }]);
  await hsm.refused('mv a b', 3, 'no secret at or under "a"');
});

test.alongside('mv changes nothing if any target has other values, and finishes a run that was cut short', async () => {
  const { hsm } = await tokenWith({ 'a/x': '1', 'a/y': '2', 'b/x': '1', 'b/y': 'other' });
  await hsm.refused('mv a/ b/', 6, '"b/y" exists');
  await hsm.refused('mv a/x a/x', 1, 'both copied and replaced');
  await hsm.refused(`mv a ${'n'.repeat(255)}`, 1, 'at most 256');
  await hsm('mv a b --overwrite --dry-run');
  assert.equal(await pathsOn(hsm), ['a/x', 'a/y', 'b/x', 'b/y']);
  await hsm('delete b/y --force');
  await hsm('mv a/ b/');
  assert.equal(await pathsOn(hsm), ['b/x', 'b/y']);
});

test.alongside(
  'exec gives exact values and no PIN, leaves the arguments alone, and ends as the command does',
  async () => {
    const value = ' $HOME "é"\r\n';
    const { hsm } = await tokenWith({ first: 'early', second: value, binary: Buffer.of(1, 0) });
    const script = 'printf "%s|%s|%s" "$key" "$HSM_PIN" "$*"';
    const { output } = await hsm([
      'exec',
      'first',
      'second',
      '--',
      'sh',
      '-c',
      script,
      'sh',
      '-o',
      'json',
      '--',
      '--help',
    ]);
    assert.is(output, `${value}||-o json -- --help`);
    await hsm.refused(['exec', 'first', '--', 'sh', '-c', 'exit 42'], 42, /^$/);
    await hsm.refused(['exec', 'first', '--', 'sh', '-c', 'kill -TERM $$'], 143, /^$/);
    await hsm.refused('exec first -- no-such-program', 127, 'cannot run no-such-program');
    await hsm.refused('exec first true', 1, 'PATH... -- COMMAND');
    await hsm.refused('exec binary -- true', 1, 'is not text');
    await hsm.refused('exec absent -- true', 3, 'no secret');
  },
);

test.alongside('exec passes a signal on, and waits for the command', async () => {
  const { source, dir } = await tokenWith({ app: 'value' });
  const script = "process.on('SIGTERM', () => process.exit(7)); console.log('ready'); setTimeout(String, 60000)";
  const args = [
    commandPath('kubectl-hsm'),
    '--module',
    source.library,
    'exec',
    'app',
    '--',
    process.execPath,
    '-e',
    script,
  ];
  const child = spawn(process.execPath, args, { env: { ...source.env, HSM_PIN: DEV_PIN, XDG_STATE_HOME: dir } });
  await once(child.stdout, 'data');
  child.kill('SIGTERM');
  assert.equal(await once(child, 'exit'), [7, null]);
});

test.alongside('list --expiring has the certificates that end soon or have ended, the first one first', async () => {
  const [past, soon, late] = await Promise.all([-3, 10, 90].map(endingIn));
  const { hsm } = await tokenWith({ a: late + soon, b: new X509Certificate(past).raw, c: late, d: 'text' });
  assert.match(
    (await hsm('list --expiring 30d')).output,
    /^PATH +KEY +ENDS +DAYS LEFT\nb +key +\S+ +-3\na +key +\S+ +10\n$/,
  );
  await hsm('create a --from-literal key=renewed');
  assert.equal((await hsm.json('list --expiring 100d')).secrets, ['b', 'c']);
  await hsm.refused('list --expiring 30', 1, 'Write it as 30d');
  await hsm.refused('list --unused', 1, 'only a cluster knows');
});

test('a certificate is found in any text around it, and a bundle of roots or a broken one is passed over', async () => {
  const pem = await endingIn(5);
  const at = new Date(new X509Certificate(pem).validTo).toISOString();
  for (const value of [`Bag Attributes\n${pem}`.replaceAll('\n', '\r\n'), pem.repeat(LONGEST_CHAIN)])
    assert.equal(expiryOf(dataOf({ other: 'x', crt: value })), { key: 'crt', at });
  for (const value of [pem.repeat(LONGEST_CHAIN + 1), pem.replace('MII', 'AAA'), Buffer.of(0x30, 0x82, 1), ''])
    assert.is(expiryOf(dataOf({ crt: value })), undefined);
});

test.alongside("direct mode's author is unverified, and a restore keeps it beside the restorer's name", async () => {
  const [from, to] = [await directToken(), await directToken()];
  const as = (USER) => ({ env: { USER } });
  await from.hsm('create app --from-literal key=1', as('ann'));
  await from.hsm('create app --from-literal key=2', as('ben'));
  assert.match((await from.hsm('history app')).output, /ben@\S+ \(unverified\)\n.* ann@\S+ \(unverified\)/);
  const { generateIdentity, identityToRecipient } = await import('age-encryption');
  const [identity, key, file] = [await generateIdentity(), join(to.cwd, 'key'), join(to.cwd, 'all.age')];
  writeFileSync(key, identity);
  await from.hsm(`backup ${file} --recipient ${await identityToRecipient(identity)}`);
  await to.hsm(`restore ${file} --identity ${key}`, as('cat'));
  assert.match((await to.hsm('history app')).output, /ben@\S+ \(restored by cat@.*\n.* ann@\S+ \(restored by cat@/);
});

test.run();
