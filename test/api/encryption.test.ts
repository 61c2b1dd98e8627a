import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { Secret } from '../../api/kube/object.ts';
import { parseFile, renderFile } from '../../api/wire/encryption-file.ts';
import { labelOf } from '../../api/wire/encryption-rules.ts';
import { stateIn } from '../../api/wire/encryption.ts';
import { storedKeyIn } from '../../hooks/controllers/clusterencryption/key-secret.ts';
import { packagePath } from '../../platform/package.ts';
import { documentOf, materialOf } from '../hooks/controllers/clusterencryption/world.ts';
import { meta } from '../hooks/objects.ts';
import { fails, suite } from '../suite.ts';

const test = suite('the formats of encryption at rest');

const fixture = (name) => readFileSync(packagePath('test/fixtures/encryption-1', name));
const read = (bytes) => parseFile(Buffer.from(bytes), 'config.yaml');
const cbc = (...names) => ({ aescbc: { keys: names.map((name) => ({ name, secret: materialOf(name) })) } });
const forSecrets = (...providers) => ({ resources: ['secrets'], providers });
const rulesOf = ({ rules }) =>
  [...rules].map(([name, { writer, keys, leaving }]) => [name, labelOf(writer), keys.map(labelOf).join(), leaving]);

test("version 1 of a node's file is read, and written again byte for byte", () => {
  const file = read(fixture('config.yaml'));
  assert.equal(file.lineage, { revision: 7, parents: ['sha256:parent'], migrated: [['secrets', 'then']] });
  assert.equal(rulesOf(file), [
    ['configmaps', 'identity', '3,2', true],
    ['secrets', '3', '3,2,1', false],
  ]);
  assert.equal(renderFile(file.rules, file.lineage).bytes, file.bytes);
});

test('version 1 of a key Secret and of the state Secret is read', () => {
  const { metadata, ...secret } = JSON.parse(fixture('key.json'));
  const key = storedKeyIn(Secret.parse({ ...secret, metadata: meta('a/b', metadata) }));
  assert.equal([key.id, key.mode, key.material], [2, 'aescbc', materialOf(2)]);
  const { reports, migrating, migrated } = stateIn(JSON.parse(fixture('state.json')));
  assert.is(reports.get('a').file, fixture('config.yaml').toString('base64'));
  assert.equal([migrating.get('configmaps').cursor, migrated.get('secrets').key], ['on', 3]);
});

test('a report that cannot be read still makes its node a member', () => {
  assert.is(stateIn({ 'node.v1.a': btoa('{') }).reports.get('a').fault.reason, 'AgentSilent');
});

test('a file of ours that was edited has no lineage', () => {
  const { marked, lineage } = read(`${fixture('config.yaml')}`.replace('10s', '20s'));
  assert.equal([marked, lineage], [true, undefined]);
});

test('keys of one provider, and entries of one resource, are all kept in order', () => {
  const file = read(documentOf([forSecrets(cbc('b', 'a')), { resources: ['pods', 'secrets'], providers: [cbc('c')] }]));
  assert.equal(rulesOf(file), [
    ['secrets', 'b', 'b,a,c', false],
    ['pods', 'c', 'c', false],
  ]);
});

test('a name that YAML would take for something else stays text', () => {
  const names = ['on', '1_0', '0x1f', 'a: "b" #c'];
  const { rules } = read(documentOf([forSecrets(cbc(...names))]));
  const written = renderFile(rules, { revision: 1, parents: [], migrated: [] });
  assert.equal(
    written.rules.get('secrets').keys.map(({ name }) => name),
    names,
  );
});

test('what cannot be taken over safely is refused, without quoting a key', async () => {
  const kms = { kms: { apiVersion: 'v2', name: 'vault', endpoint: 'unix:///a.sock' } };
  const twin = { aescbc: { keys: [{ name: 'a', secret: materialOf('b') }] } };
  const cases = [
    [documentOf([{ resources: ['*.*'], providers: [cbc('a')] }]), 'not a resource'],
    [documentOf([{ resources: ['pods', 'secrets'], providers: [kms] }]), 'serves several resources'],
    [documentOf([forSecrets(cbc('a'), twin)]), 'two different aescbc keys'],
    [documentOf([forSecrets({ future: {} })]), 'future'],
    [documentOf([forSecrets({ secretbox: { keys: [{ name: 'a', secret: btoa('short') }] } })]), 'not 32 bytes'],
    [`secret: ${materialOf('a')}: [`, 'not one valid YAML document'],
    [`${fixture('config.yaml')}`.replace('hsm-secrets/1', 'hsm-secrets/2'), 'a later release'],
    ['#'.repeat(65_537), 'larger than 65536 bytes'],
  ];
  for (const [bytes, message] of cases)
    assert.not.match((await fails(() => read(bytes), 'InvalidInput', message)).message, materialOf('a'));
});

test.run();
