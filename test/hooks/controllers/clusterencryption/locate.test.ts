// Against a fake API server.
import * as assert from 'uvu/assert';
import { stateIn } from '../../../../api/wire/encryption.ts';
import { locate } from '../../../../hooks/controllers/clusterencryption/locate.ts';
import { afterPage } from '../../../../hooks/controllers/clusterencryption/progress.ts';
import { fails, suite } from '../../../suite.ts';
import { NOW } from '../../objects.ts';

const test = suite('finding a resource to migrate');

const group = (name, ...versions) => ({ name, versions: versions.map((version) => ({ version })) });
const serving = (name) => ({ resources: [{ name, kind: 'Thing', verbs: ['list', 'patch'] }] });
const aggregated = { spec: { service: { namespace: 'other', name: 'server' } } };

const DOCUMENTS = {
  '/api/v1': serving('secrets'),
  '/apis': { groups: [group('a.io', 'v2', 'v1'), group('far.io', 'v1'), group('mixed.io', 'v2', 'v1')] },
  '/apis/a.io/v2': { resources: [] },
  '/apis/a.io/v1': serving('things'),
  '/apis/far.io/v1': serving('things'),
  '/apis/mixed.io/v2': serving('things'),
  '/apis/mixed.io/v1': serving('things'),
};
const OBJECTS = {
  'apiservices v1.a.io': { spec: { service: null } },
  'apiservices v2.a.io': { spec: {} },
  'apiservices v1.far.io': aggregated,
  'apiservices v2.mixed.io': aggregated,
  'customresourcedefinitions hidden.a.io': {},
  'customresourcedefinitions hidden.far.io': {},
};
const kube = {
  request: async (_verb, path, schema) => schema.parse(DOCUMENTS[path]),
  get: async ({ plural }, { name }, schema) => schema.optional().parse(OBJECTS[`${plural} ${name}`]),
};

test('a resource is found in any version, and is taken to be empty only if it has no CRD', async () => {
  assert.equal(await locate(kube, 'secrets'), { apiVersion: 'v1', kind: 'Thing', plural: 'secrets' });
  assert.is((await locate(kube, 'things.a.io')).apiVersion, 'a.io/v1');
  assert.is(await locate(kube, 'typos.b.io'), 'unserved');
  await fails(locate(kube, 'hidden.a.io'), 'MigrationFailed', 'serves no version');
});

test('a version that another server has is passed over, and hides no objects of a CRD', async () => {
  assert.is(await locate(kube, 'things.far.io'), 'aggregated');
  assert.is((await locate(kube, 'things.mixed.io')).apiVersion, 'mixed.io/v1');
  await fails(locate(kube, 'hidden.far.io'), 'MigrationFailed', 'serves no version');
});

test('the record of a migration says why there was nothing to rewrite', () => {
  const job = { resource: 'things.far.io', epoch: 'e', key: 1, nodes: ['a'] };
  function noted(done) {
    const entries = Object.entries(afterPage(stateIn({}), job, done, NOW)).filter(([, value]) => value);
    const record = stateIn(Object.fromEntries(entries)).migrated.get(job.resource);
    return [record.served, record.aggregated];
  }
  assert.equal(noted({ rewritten: 1, cursor: '' }), [true, undefined]);
  assert.equal(noted('unserved'), [false, undefined]);
  assert.equal(noted('aggregated'), [false, true]);
});

test.run();
