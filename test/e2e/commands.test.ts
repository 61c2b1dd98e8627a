import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { commandPath } from '../../dev/layout.ts';
import { softHsmModule } from '../../dev/programs.ts';
import { execute } from '../command.ts';
import { scratch, suite } from '../suite.ts';

const test = suite('the development commands');
const dev = (args, env = process.env) =>
  execute(process.execPath, [commandPath('hsm-secrets'), 'dev', ...args], { env });

test('with no programs and no package manager, it says what to install', async () => {
  const env = { PATH: scratch(), XDG_CACHE_HOME: scratch(), SOFTHSM2_MODULE: softHsmModule() };
  const { code, errors } = await dev(['up', '--dir', scratch()], env);
  assert.is(code, 1);
  assert.match(errors, /needs etcd, kube-apiserver.*micromamba/);
});

test('a METACONTROLLER_BIN that is no program is an error, not a reason to use the stand-in', async () => {
  assert.match(
    (await dev(['up', '--dir', scratch()], { METACONTROLLER_BIN: join(scratch(), 'none') })).errors,
    'METACONTROLLER_BIN',
  );
});

test("a folder with someone's own files is not overwritten", async () => {
  const dir = scratch();
  mkdirSync(join(dir, 'bin'));
  assert.match((await dev(['up', '--dir', dir])).errors, 'choose an empty folder');
  assert.match((await dev(['env', dir])).errors, 'holds no stack');
});

test('more API servers than it can start are refused', async () => {
  assert.match((await dev(['up', '--dir', scratch(), '--api-servers', '4'])).errors, 'from 1 to 3');
});

test.run();
