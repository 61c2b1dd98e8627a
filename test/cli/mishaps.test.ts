import { lstatSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { commandPath } from '../../dev/layout.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { execute } from '../command.ts';
import { suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite('mishaps of kubectl hsm');
let token;
test.before(async () => {
  token = await directToken();
  await token.hsm('create app --from-file a=-', { input: 'x'.repeat(200_000) });
});

/** Runs a line of bash, in which `hsm` is the plugin on the token. */
function shell(line) {
  const { source, cwd, dir } = token;
  const env = { ...source.env, PATH: process.env.PATH, HSM_PIN: DEV_PIN, XDG_STATE_HOME: dir };
  const hsm = [process.execPath, commandPath('kubectl-hsm'), '--module', source.library];
  return execute('bash', ['--norc', '-c', `plugin=("$@"); hsm() { "\${plugin[@]}" "$@"; }; ${line}`, '-', ...hsm], {
    cwd,
    env,
  });
}

for (const line of ['hsm backup - >/dev/full', 'hsm export app >/dev/full', 'hsm get app -o json >/dev/full']) {
  test(`${line} fails`, async () => {
    const { code, errors } = await shell(line);
    assert.match(errors, 'cannot write standard output: the disk is full');
    assert.is(code, 1);
  });
}

test('seal in direct mode asks for a recipient, and not for a cluster', () => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'a', name: 'b' }, stringData: { a: 'b' } };
  return token.hsm.refused('seal -f -', 1, '--recipient', { input: JSON.stringify(secret) });
});

test('a file that takes only the start of the output is a failure', async () => {
  const { code, errors } = await shell('hsm get app --key a --raw >whole; ulimit -f 100; hsm get app --key a >cut');
  assert.is(readFileSync(join(token.cwd, 'whole')).length, 200_000);
  assert.match(errors, 'cannot write standard output');
  assert.is(code, 1);
});

test('a reader that stops reading is no failure', async () => {
  const { code, output, errors } = await shell('set -o pipefail; hsm get app --key a | head -c 1');
  assert.equal([code, output, errors], [0, 'x', '']);
});

test('a backup never takes the place of a pipe or a device', async () => {
  const { code, errors } = await shell('mkfifo pipe; hsm backup pipe --force');
  assert.match(errors, 'pipe is not a regular file');
  assert.equal([code, lstatSync(join(token.cwd, 'pipe')).isFIFO()], [1, true]);
});

test('init takes a piped SO-PIN, and leaves no file with another', async () => {
  const { hsm, cwd } = await directToken({ blank: true });
  const input = '0123456789abcdef\n';
  const { serial } = await hsm.json('init --so-pin-file -', { input });
  assert.equal(readdirSync(cwd), []);
  await hsm(`pin unblock ${serial} --so-pin-file -`, { input });
});

test('an empty list of Secrets is not sealed into an empty file', () =>
  token.hsm.refused('seal --recipient unused', 1, 'holds no manifest', { input: '{"kind": "List", "items": []}' }));

test('a --device of three parts is refused, not shortened', () =>
  token.hsm.refused('create app --from-literal a=b --manifest --device a/b/c', 1, 'NAME or NAMESPACE/NAME'));

test("a literal's wrong key, which may be its value, is not quoted", async () => {
  const { errors } = await token.hsm.refused('create app --from-literal password:hunter2==', 1, 'a key is letters');
  assert.not.match(errors, 'hunter2');
});

test('an error cannot steer the terminal', () =>
  token.hsm.refused(['import', 'app', '-f', 'a\u001B[2J.env'], 1, 'cannot read a?[2J.env'));

test('a refused PIN that cannot be remembered is reported, with what that costs', async () => {
  const env = { HSM_PIN: '000000', XDG_STATE_HOME: '/dev/null' };
  const { errors } = await token.hsm.refused('list', 5, 'refused the PIN', { env });
  assert.match(errors, 'each run with a wrong PIN costs a try');
});

test('a space after a refused PIN is pointed out', () =>
  token.hsm.refused('list --pin-file -', 5, 'spaces around the PIN count', { input: `${DEV_PIN} \n` }));

test.run();
