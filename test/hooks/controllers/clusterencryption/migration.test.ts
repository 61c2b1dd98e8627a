// The migration job on a fake API server, whose one node has just been given a new write key for two resources.
import { Readable } from 'node:stream';
import * as assert from 'uvu/assert';
import { CONFIG_KEY, entryName, entryOf, STATE_SECRET, stateIn } from '../../../../api/wire/encryption.ts';
import { keySecretOf } from '../../../../hooks/controllers/clusterencryption/key-secret.ts';
import { Migrator } from '../../../../hooks/controllers/clusterencryption/migration.ts';
import { eventually, suite } from '../../../suite.ts';
import { meta } from '../../objects.ts';
import { key, ours, reportOf } from './world.ts';

const test = suite('migrating resources');
const RESOURCES = ['configmaps', 'secrets'];
const PARENT = {
  spec: { type: 'aescbc', resources: RESOURCES, objectsPerSecond: 1000 },
  status: { conditions: [{ type: 'EncryptionMigrationControllerProgressing', status: 'True' }] },
};

/** Each resource has two pages of one object. Listing those in `forbidden` is refused. */
function cluster(forbidden) {
  const file = ours({ configmaps: '1,id', secrets: '1,id' });
  const { material, createdAt: _createdAt, ...about } = key('1');
  const keySecret = keySecretOf(about, material, 'hsm');
  const lists = {
    secrets: [{ ...keySecret, metadata: meta('hsm/key', keySecret.metadata) }],
    nodes: [{ metadata: meta('/a') }],
    leases: [{ metadata: meta('kube-system/a'), spec: { renewTime: new Date().toISOString() } }],
  };
  let data = { [entryName('node', 'a')]: entryOf(reportOf('a', file)) };
  const [listed, rewritten] = [[], []];
  const kube = {
    get: async (_resource, { name }) => ({
      metadata: meta(`hsm/${name}`),
      data: name === STATE_SECRET ? data : { [CONFIG_KEY]: file.bytes.toString('base64') },
    }),
    list: async ({ plural }) => lists[plural],
    async request(verb, _path, _schema, patch) {
      if (verb === 'GET') return { resources: RESOURCES.map((name) => ({ name, kind: name, verbs: ['patch'] })) };
      data = Object.fromEntries(Object.entries({ ...data, ...patch.data }).filter(([, value]) => value !== null));
    },
    async stream(path) {
      const [resource, last] = [RESOURCES.find((name) => path.includes(name)), path.endsWith('next')];
      listed.push(resource);
      const page = { metadata: { continue: last ? '' : 'next' }, items: [{ metadata: { name: last ? 'b' : 'a' } }] };
      const statusCode = forbidden.includes(resource) ? 403 : 200;
      return Object.assign(Readable.from([JSON.stringify(page)]), { statusCode });
    },
    patch: async ({ plural }, { name }) => rewritten.push(`${plural}/${name}`),
  };
  const migrator = new Migrator(kube, { namespace: 'hsm', name: 'op' }, { parent: () => PARENT, stopped: () => false });
  return { migrator, listed, rewritten, state: () => stateIn(data) };
}

test.alongside('every page of every resource is rewritten once, however often the plan is made', async () => {
  const { migrator, rewritten, state } = cluster([]);
  try {
    await eventually(async () => (await migrator.run(), state().migrated.size === 2));
  } finally {
    migrator.stop();
  }
  assert.equal(rewritten.toSorted(), ['configmaps/a', 'configmaps/b', 'secrets/a', 'secrets/b']);
});

test.alongside('a resource that fails records why, is not tried again at once, and holds up no other', async () => {
  const { migrator, listed, state } = cluster(['configmaps']);
  try {
    await eventually(async () => (await migrator.run(), state().migrated.has('secrets')));
  } finally {
    migrator.stop();
  }
  assert.equal(listed, ['configmaps', 'secrets', 'secrets']);
  assert.match(state().migrating.get('configmaps').fault.message, 'let ServiceAccount hsm/op get, list and patch them');
});

test.run();
