import * as assert from 'uvu/assert';
import * as z from 'zod';
import { ObjectMeta } from '../../../api/kube/object.ts';
import { CONFIG_MAPS, HSM_SECRETS, SECRETS } from '../../../api/kube/resource.ts';
import { SLIM_CACHES } from '../../../hooks/runtime/caches.ts';
import { Informers } from '../../../hooks/runtime/informers.ts';
import { eventually, fails, suite } from '../../suite.ts';
import { meta } from '../objects.ts';
import { FakeApiServer } from './fake-api-server.ts';

const test = suite('the informer registry');
const SPEC = { resource: SECRETS, schema: z.object({ metadata: ObjectMeta }) };
let server;
let informers;
test.beforeEach(() => (informers = new Informers((server = new FakeApiServer()))));
test.afterEach(() => informers.stop());

test('all who ask for the same objects share one list, one watch and one cache', async () => {
  const [first, second] = [informers.get(SPEC), informers.get({ ...SPEC })];
  await eventually(() => server.watches.size > 0);
  server.send('ADDED', 'shop/db');
  await eventually(() => first.items.has('shop/db'));
  assert.is(second.items, first.items);
  assert.equal([server.lists, server.watches.size], [1, 1]);
});

test('another kind, namespace or selector is another informer', () => {
  const others = [{ resource: CONFIG_MAPS }, { namespace: 'a' }, { labelSelector: 'a' }, { fieldSelector: 'a' }];
  assert.is(new Set([{}, ...others].map((other) => informers.get({ ...SPEC, ...other }))).size, 5);
});

test('the same objects cannot be cached a second time, with another schema', async () => {
  informers.get(SLIM_CACHES.hsmSecrets);
  await fails(() => informers.get({ ...SPEC, resource: HSM_SECRETS }), 'Internal', /hsmsecrets/);
});

test('the cache of HSMSecrets drops what only a hook needs', async () => {
  const spec = { hsmPath: 'shop/db', template: { data: { url: 'a long text' } } };
  server.listed = [{ metadata: meta('shop/db', { annotations: { note: 'a long text' } }), spec }];
  const { items } = informers.get(SLIM_CACHES.hsmSecrets);
  await informers.synced();
  assert.is(items.get('shop/db').spec.hsmPath, 'shop/db');
  assert.not.match(JSON.stringify(items.get('shop/db')), 'a long text');
});

test('a leased watch tells only its current users, and ends with the last', async () => {
  const told = [];
  const [first, second] = ['first', 'second'].map((name) => informers.lease(SPEC, () => told.push(name)));
  await eventually(() => server.watches.size > 0);
  first.stop();
  first.stop();
  server.send('ADDED', 'shop/db');
  await eventually(() => second.items.has('shop/db'));
  assert.equal(told, ['second']);
  second.stop();
  assert.is(server.watches.size, 0);
  await informers.lease(SPEC, String).synced;
  assert.is(server.lists, 2);
});

test('the end of a lease does not stop an informer that was asked for without one', async () => {
  const lease = informers.lease(SPEC, String);
  const { items } = informers.get(SPEC);
  await eventually(() => server.watches.size > 0);
  lease.stop();
  server.send('ADDED', 'shop/db');
  await eventually(() => items.has('shop/db'));
});

test('the start waits for every list, except those of leases', async () => {
  server.listed = new Promise(() => undefined);
  informers.lease({ ...SPEC, namespace: 'hangs' }, String);
  server.listed = [{ metadata: meta('shop/db') }];
  const caches = [SECRETS, CONFIG_MAPS].map((resource) => informers.get({ ...SPEC, resource }));
  await informers.synced();
  assert.equal(
    caches.map(({ items }) => items.size),
    [1, 1],
  );
});

test('a cache of only some objects is not taken for the cache of their kind', () => {
  informers.get({ ...SPEC, labelSelector: 'some' });
  assert.is(informers.ofKind('Secret'), undefined);
  const { items } = informers.get(SPEC);
  assert.is(informers.ofKind('Secret'), items);
});

test.run();
