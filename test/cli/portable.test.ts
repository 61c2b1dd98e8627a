import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import * as assert from 'uvu/assert';
import { packagePath } from '../../platform/package.ts';
import { ENTRIES } from '../bundle.ts';
import { plugin, succeed } from '../command.ts';
import { suite } from '../suite.ts';

const test = suite('the plugin on a machine with no compiler');
const { os, dependencies, optionalDependencies } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));

const asUrl = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const REFUSE = `export const resolve = (name, context, next) =>
  ${JSON.stringify(Object.keys(optionalDependencies))}.includes(name) ? Promise.reject(new Error(name)) : next(name, context);`;
const WITHOUT = [
  '--import',
  asUrl(`import { register } from 'node:module'; register(${JSON.stringify(asUrl(REFUSE))});`),
];

test('npm may leave out each package that has native code or an install script', () => {
  const { packages } = JSON.parse(readFileSync(packagePath('package-lock.json'), 'utf8'));
  const needed = Object.entries(packages).filter(([, each]) => !each.dev && !each.optional && !each.devOptional);
  assert.ok(needed.length > Object.keys(dependencies).length);
  // protobufjs's script only prints a warning about versions.
  assert.equal(
    [os, needed.filter(([name, each]) => each.os || (each.hasInstallScript && !name.endsWith('protobufjs')))],
    [undefined, []],
  );
});

test('every command loads without those packages', async () => {
  const sources = Object.keys(ENTRIES).filter((source) => /^cli\/(?!hsm-secrets|kubectl-)/.test(source));
  const urls = sources.map((source) => pathToFileURL(ENTRIES[source]).href);
  const script = `for (const url of ${JSON.stringify(urls)}) await import(url); console.log('loaded');`;
  assert.ok(urls.length > 25);
  assert.is((await succeed(process.execPath, [...WITHOUT, '--input-type=module', '-e', script])).output, 'loaded\n');
});

test('direct mode says how to get them', async () => {
  const hsm = plugin(['--module', 'any.so'], { env: { HSM_PIN: 'any' } }, [process.execPath, ...WITHOUT]);
  await hsm.refused('list', 5, '--allow-scripts=pkcs11js');
});

test.run();
