import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { bech32 } from '@scure/base';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { readAgeFile } from '../../cli/input/age-file.ts';
import { identitiesIn } from '../../cli/input/identities.ts';
import { checkRecipients } from '../../cli/input/recipients.ts';
import { commandPath } from '../../dev/layout.ts';
import { condaProgram, onPath } from '../../dev/programs.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { packagePath } from '../../platform/package.ts';
import { recoveryKeysOf } from '../../platform/recipients.ts';
import { plugin, succeed } from '../command.ts';
import { fails, scratch, suite } from '../suite.ts';
import { directToken } from './token.ts';

const GOLDEN = packagePath('test/fixtures/backup-1/backup.age');
const KEY = packagePath('test/fixtures/backup-1/test-key.txt');
const [RECIPIENT] = /age1\w+/.exec(readFileSync(KEY, 'utf8'));
const keyOf = (prefix, bytes) => bech32.encode(prefix, bech32.toWords(Buffer.alloc(bytes, 2)), false);

function saved(content) {
  const file = join(scratch(), 'file');
  writeFileSync(file, content);
  return file;
}

const test = suite('recipients and key files');

test('a recipient that cannot be used is refused with its own cause', async () => {
  for (const [recipients, cause] of [
    [[keyOf('age1yubikey', 33)], 'needs an age plugin'],
    [[RECIPIENT, RECIPIENT.slice(0, -1)], /number 2 .*cut short/],
    [[RECIPIENT.replace(/.(?=.{9}$)/, '1')], 'mistyped'],
    [['ssh-ed25519 AAAA'], 'start with "age1"'],
    [[RECIPIENT, keyOf('age1pq', 1216)], 'one kind'],
  ])
    await fails(() => checkRecipients(recipients), 'InvalidInput', cause);
  assert.equal(checkRecipients([`${RECIPIENT}\r`]), [RECIPIENT]);
});

test('one bad recovery key is left out, but never the last', () => {
  const bad = keyOf('age1yubikey', 33);
  assert.equal([[bad, RECIPIENT], [bad], undefined].map(recoveryKeysOf), [[RECIPIENT], [bad], []]);
});

test('a file with no key that can be used says what it holds', async () => {
  await fails(identitiesIn(saved(RECIPIENT)), 'InvalidInput', 'only a public key');
  await fails(identitiesIn(saved(`# ${RECIPIENT}\nAGE-PLUGIN-YUBIKEY-1QQ`)), 'InvalidInput', "plugin's key");
  await fails(identitiesIn(GOLDEN), 'InvalidInput', 'encrypted to another key');
});

test("seal keeps a Secret's own labels, and drops the marks that would have its target pruned", async () => {
  const own = { team: 'till', 'argocd.argoproj.io/secret-type': 'repository' };
  const labels = {
    ...own,
    'kustomize.toolkit.fluxcd.io/name': 'shop',
    'app.kubernetes.io/instance': 'shop',
    'app.kubernetes.io/managed-by': 'Helm',
  };
  const annotations = {
    'argocd.argoproj.io/tracking-id': 'shop:/Secret:shop/api',
    'meta.helm.sh/release-name': 'shop',
  };
  const metadata = { name: 'api', namespace: 'shop', labels, annotations };
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { k: 'v' } });
  const { output } = await plugin([], { env: {} })(`seal --recipient ${RECIPIENT}`, { input });
  assert.equal(parse(output).spec.target, { labels: own });
});

test.run();

const stock = suite('files that stock age wrote');
const age = condaProgram('age');

/** Runs a command line on a terminal, and types `answer` at each prompt for a passphrase. */
async function onTerminal(line, answer, env) {
  const child = spawn('script', ['--quiet', '--return', '--command', line, '/dev/null'], {
    env: { PATH: process.env.PATH, ...env },
    timeout: 120_000,
  });
  let [output, typed] = ['', 0];
  child.stdout.on('data', (text) => {
    output += text;
    for (; typed < (output.match(/passphrase[^\n]*: /gi) ?? []).length; typed++) child.stdin.write(`${answer}\n`);
  });
  const [code] = await once(child, 'close');
  return { code, output };
}

const direct = ({ source, dir }, line, answer) =>
  onTerminal(`${process.execPath} ${commandPath('kubectl-hsm')} --module ${source.library} ${line}`, answer, {
    ...source.env,
    HSM_PIN: DEV_PIN,
    XDG_STATE_HOME: dir,
  });

stock('an armored backup restores, however its text was saved', async () => {
  const { bytes: input } = await succeed(age, ['--decrypt', '--identity', KEY, GOLDEN]);
  const { output: armor } = await succeed(age, ['--armor', '--recipient', RECIPIENT], { input });
  const { hsm } = await directToken();
  assert.equal((await hsm.json(`restore - --identity ${KEY}`, { input: armor })).created, ['app', 'shop/db']);
  const binary = await readAgeFile(saved(armor), 1e6);
  const windows = `\uFEFF${armor.replaceAll('\n', '\r\n')}`;
  for (const text of [windows, Buffer.from(windows, 'utf16le'), `\n${armor.replaceAll(/^|$/gm, '  ')}`])
    assert.equal(await readAgeFile(saved(text), 1e6), binary);
  await fails(readAgeFile(saved(armor.slice(0, -50)), 1e6), 'InvalidInput', 'cut short');
});

stock('a backup that was sealed again to another key gives its secrets, and says what it cannot', async () => {
  const { output: key } = await succeed(join(dirname(age), 'age-keygen'), []);
  const { bytes: plain } = await succeed(age, ['--decrypt', '--identity', KEY, GOLDEN]);
  const { bytes: input } = await succeed(age, ['--recipient', /age1\w+/.exec(key)[0]], { input: plain });
  const { hsm } = await directToken();
  const restore = `restore - --identity ${saved(key)}`;
  assert.match((await hsm.refused(restore, 1, "not the old pool's identities", { input })).output, '2 created');
});

stock('a key file under a passphrase opens on a terminal, and is called encrypted elsewhere', async () => {
  const token = await directToken();
  const key = join(token.cwd, 'key.age');
  assert.is((await onTerminal(`${age} --passphrase --armor --output ${key} ${KEY}`, 'open-sesame')).code, 0);
  const restore = `restore ${GOLDEN} --identity ${key}`;
  await token.hsm.refused(restore, 1, 'is encrypted with a passphrase');
  assert.match((await direct(token, restore, 'wrong')).output, 'the passphrase is wrong');
  const { code, output } = await direct(token, restore, 'open-sesame');
  assert.is(code, 0, output);
  assert.not.match(output, 'open-sesame');
  assert.equal((await token.hsm.json('list')).secrets, ['app', 'shop/db']);
});

stock('a backup is not written to a terminal', async () => {
  const { code, output } = await direct(await directToken(), `backup - --recipient ${RECIPIENT}`);
  assert.is(code, 1);
  assert.match(output, 'standard output is a terminal');
});

stock('a backup to a post-quantum key has no classic recipient, and restores with that key', async () => {
  const { hsm, cwd } = await directToken();
  const { output: key } = await succeed(join(dirname(age), 'age-keygen'), ['-pq']);
  await hsm('create app --from-literal key=value');
  await hsm('backup gives-the-token-a-key.age');
  await hsm(`backup b.age --recipient ${/age1\w+/.exec(key)[0]}`);
  assert.equal(readFileSync(join(cwd, 'b.age'), 'latin1').match(/(?<=^-> )\w+/gm), ['mlkem768x25519']);
  await succeed(age, ['--decrypt', '--identity', saved(key), join(cwd, 'b.age')]);
  assert.equal((await (await directToken({ cwd })).hsm.json(`restore b.age --identity ${saved(key)}`)).created, [
    'app',
  ]);
});

stock.run(age && onPath('script') ? undefined : "it needs util-linux's script, and age or a micromamba to install it");
