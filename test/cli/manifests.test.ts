// kubectl is the oracle for what a manifest means.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { readManifests } from '../../cli/input/document.ts';
import { yamlOf } from '../../cli/yaml.ts';
import { programPath } from '../../dev/programs.ts';
import { plugin, succeed } from '../command.ts';
import { Dice, seeded } from '../seeded.ts';
import { scratch, suite } from '../suite.ts';

const test = suite('manifests, as kubectl reads them');
const RECIPIENT = 'age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p';
const byKubectl = async (input, output) =>
  (await succeed(programPath('kubectl'), ['label', '--local', '-f', '-', 'a=b', '-o', output], { input })).output;

test('each text that is printed comes back the same', async () => {
  const pieces = [
    ...'0o17 0x_1 1e3 1_0 1:30 = << y No ~ null .inf 2001-01-01 # : - ? | > \' " \\ é 😀 a'.split(' '),
    ...' \t\n\r\0\x7f\x85\xa0\u2028\u2029\ufeff\uffff',
    '---',
    '...',
  ];
  const dice = new Dice(seeded(1));
  const mixed = Array.from({ length: 3000 }, () =>
    Array.from({ length: dice.between(2, 5) }, () => dice.pick(pieces)).join(''),
  );
  const data = Object.fromEntries([
    ...['', ...pieces, ...mixed].map((text, at) => [`k${at}`, text]),
    ...['0o17', '1e3', 'y', '1.0'].map((key) => [key, key]),
  ]);
  const printed = yamlOf({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data });
  const read = JSON.parse(await byKubectl(printed, 'json')).data;
  assert.equal(
    Object.keys(data)
      .filter((key) => read[key] !== data[key])
      .map((key) => JSON.stringify(data[key]))
      .slice(0, 10),
    [],
  );
});

const secret = (name) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: { k: '}{' } });
const list = (...items) => ({ apiVersion: 'v1', kind: 'List', items });
for (const [form, text] of Object.entries({
  'JSON objects one after another': `${JSON.stringify(secret('a'), undefined, '\t')}\n${JSON.stringify(secret('b'))}${JSON.stringify(secret('c'))}`,
  'a List': JSON.stringify(list(secret('a'), secret('b'))),
  'documents that are empty or only a comment': `---\n# none\n---\n${yamlOf(secret('a'))}---\n---\n${yamlOf(secret('b'))}...\n`,
}))
  test(`${form} give the same objects`, async () => {
    const path = join(scratch(), 'a.yaml');
    writeFileSync(path, text);
    assert.is(
      (await readManifests(path)).map(({ metadata }) => `secret/${metadata.name}\n`).join(''),
      await byKubectl(text, 'name'),
    );
  });

test('seal gives what steers a Secret to its HSMSecret, what tracks it to neither, and takes its namespace from -n', async () => {
  const annotations = { 'argocd.argoproj.io/sync-wave': '-5', 'argocd.argoproj.io/tracking-id': 'a', own: 'x' };
  const labels = { 'kustomize.toolkit.fluxcd.io/prune': 'disabled', 'kustomize.toolkit.fluxcd.io/name': 'a' };
  const input = `${yamlOf({ ...secret('a'), metadata: { name: 'a', labels, annotations } })}immutable: yes\n`;
  const { metadata, spec } = parse((await plugin([], {})(`seal -n shop --recipient ${RECIPIENT}`, { input })).output);
  assert.equal(metadata, {
    name: 'a',
    namespace: 'shop',
    labels: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' },
    annotations: { 'argocd.argoproj.io/sync-wave': '-5' },
  });
  assert.equal(spec.target, { annotations: { own: 'x' }, immutable: true });
});

test.run();
