import * as assert from 'uvu/assert';
import { OpenBaoServer } from '../../../../api/kinds/openbao-server.ts';
import { occupantsOf } from '../../../../hooks/runtime/named-children.ts';
import { CHILDREN } from '../../../../hooks/controllers/openbaoserver/children.ts';
import { syncServer } from '../../../../hooks/controllers/openbaoserver/sync.ts';
import { suite } from '../../../suite.ts';
import { digest, meta, NOW, ownedBy, readyOf } from '../../objects.ts';

const test = suite("OpenBaoServer's hook");
const server = OpenBaoServer.parse({ metadata: meta('shop/bao') });
const sync = (more) =>
  syncServer({ server, children: [], occupants: [], certificate: 'AA', digest, now: NOW, ...more });
const stored = ({ metadata, ...body }) => ({ ...body, metadata: meta(`shop/${metadata.name}`, metadata) });

test('it names the child that is being written, until each has its stamp', () => {
  const children = sync().children.map(stored);
  assert.match(readyOf(sync({ children: children.slice(0, -1) })).message, 'StatefulSet bao-openbao is being written');
  assert.match(readyOf(sync({ children, certificate: 'BB' })).message, 'StatefulSet bao-openbao is being written');
  assert.match(readyOf(sync({ children })).message, 'have not been asked');
});

test("another's object under a child's name is left alone, and its own is not in the way", () => {
  const occupant = (owner) => ({
    kind: 'Service',
    metadata: meta('shop/bao-openbao', { ownerReferences: ownedBy('OpenBaoServer', owner) }),
  });
  const refused = sync({ occupants: [occupant('other')] });
  assert.equal([readyOf(refused).reason, refused.children], ['Conflict', undefined]);
  assert.match(readyOf(refused).message, 'Service shop/bao-openbao belongs to OpenBaoServer other');
  assert.is(sync({ occupants: [occupant('bao')] }).children.length, CHILDREN.length);
});

test('just the children that were not observed are read live', async () => {
  const observed = sync().children.filter(({ kind, metadata }) => kind !== 'Secret' && !/members/.test(metadata.name));
  const kube = { get: async ({ kind }, at) => (kind === 'Secret' ? undefined : { kind, ...at }) };
  assert.equal(await occupantsOf(kube, server, CHILDREN, observed), [
    { kind: 'Service', namespace: 'shop', name: 'bao-openbao-members' },
  ]);
});

test("outside OpenShift, the members run as the stock image's user", () => {
  const namespace = { metadata: meta('/shop') };
  const { runAsUser, runAsGroup, fsGroup } = sync({ namespace }).children.at(-1).spec.template.spec.securityContext;
  assert.equal([runAsUser, runAsGroup, fsGroup], [100, 1000, 1000]);
});

const specOf = (kind, more) => sync(more).children.find((child) => child.kind === kind).spec;

test('a drain leaves Raft its majority, and is never blocked for good', () => {
  const budgets = [1, 2, 3, 4, 5, 7].map((replicas) =>
    specOf('PodDisruptionBudget', { server: { ...server, spec: { replicas } } }),
  );
  assert.equal(
    budgets.map(({ maxUnavailable }) => maxUnavailable),
    [1, 1, 1, 1, 2, 3],
  );
  assert.equal(budgets[0].selector, specOf('StatefulSet').selector);
});

test('only a later attempt at initialisation moves the data, and it stops the Pods of the last', () => {
  const dataOf = (attempt) => specOf('StatefulSet', { attempt }).template.spec.containers[0].volumeMounts[0];
  assert.equal(dataOf(1), { name: 'data', mountPath: '/openbao/data' });
  assert.is(dataOf(2).subPath, 'attempt-2');
  assert.is(specOf('StatefulSet', { findings: { replacing: true, members: [], unsealing: [] } }).replicas, 0);
});

test.run();
