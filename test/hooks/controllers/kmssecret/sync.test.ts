// The provider's plan and the hook's decision together, on a fake server.
import * as assert from 'uvu/assert';
import { KMS_SECRETS } from '../../../../api/kube/resource.ts';
import { syncKmsSecret } from '../../../../hooks/controllers/kmssecret/sync.ts';
import { parseTargets } from '../../../../hooks/controllers/kmssecret/targets.ts';
import { infisicalPlan } from '../../../../hooks/providers/infisical/provider.ts';
import { Subscription } from '../../../../hooks/providers/polling/subscription.ts';
import { FakeKms, PROJECT } from '../../../fakes/kms.ts';
import { withHashes } from '../../../../hooks/delivery/target.ts';
import { eventually, suite } from '../../../suite.ts';
import { digest, meta, NOW, readyOf } from '../../objects.ts';
import { serverAt } from '../../providers/infisical/contract.ts';

const test = suite("KMSSecret's hook");
let kms;
let plan;
let releases;

test.beforeEach(async () => {
  kms = await new FakeKms().start();
  kms.logins['universal-auth'] = () => true;
  const server = serverAt(kms.origin);
  releases = [() => server.stop(), () => kms.stop()];
  plan = infisicalPlan({
    requireConsent: () => undefined,
    object: async () => undefined,
    valuesIn: async () => ({ text: () => 'login' }),
    server: () => ({ server, key: '' }),
  });
});
test.afterEach(() => releases.forEach((release) => release()));

/** Plans a KMSSecret. Its `sync` decides for a target with these values, and stores the status. */
async function planned(status, syncConfig = { resyncInterval: '1w' }) {
  const secretsScope = { projectId: PROJECT.id, envSlug: 'prod', secretsPath: '/' };
  const spec = {
    hostAPI: kms.origin,
    syncConfig,
    authentication: { universalAuth: { credentialsRef: { secretName: 'login' }, secretsScope } },
    managedSecretReference: { secretName: 'db' },
  };
  const parent = { metadata: meta('shop/db'), spec, status };
  const subscription = new Subscription(String, String);
  releases.unshift(() => subscription.release());
  const view = await plan(parent, subscription, () => parent);
  await eventually(() => view().value.listing);
  function sync(values) {
    const data = Object.fromEntries(Object.entries(values ?? {}).map(([key, value]) => [key, btoa(value)]));
    const annotations = { 'hsm.j5t.io/adopt': 'true' };
    const found = values && {
      kind: 'Secret',
      type: 'Opaque',
      metadata: meta('shop/db', { annotations }),
      data: withHashes(data),
    };
    const targets = parseTargets(parent).map((target) => ({ ...target, found }));
    const owner = { resource: KMS_SECRETS, parent, digest };
    const inputs = { owner, targets, formerChildren: [], orphanedTargets: [], workloads: 0, digest, now: NOW };
    const decision = syncKmsSecret({ ...inputs, parent, reading: view().value });
    parent.status = decision.status;
    return decision;
  }
  return { sync, subscription };
}

test('keys that only status remembers are asked about at once, and stay on record until the target lets go', async () => {
  kms.set('/', { A: '1' });
  const { listed } = (await planned()).sync().status;
  assert.equal(listed.folders, [{ environment: 'prod', path: '/', keys: ['A'] }]);

  // It joins the poll of the first, which has never seen B.
  kms.hides = ({ secretKey }) => secretKey === 'B';
  const recorded = { ...listed, folders: [{ ...listed.folders[0], keys: ['A', 'B'] }] };
  const { sync } = await planned({ listed: recorded });
  await eventually(() => {
    const decision = sync({ A: '1', B: '2' });
    return (decision.effects.length > 0 || readyOf(decision).reason === 'PermissionDenied') && decision;
  }).then(({ effects, status }) => assert.equal([effects, status.listed], [[], recorded]));
  assert.equal(sync().status.listed, listed);
});

test('with instant updates, a scope that has imports is still polled each minute', async () => {
  kms.set('/', { A: '1' });
  const { subscription } = await planned(undefined, { instantUpdates: true });
  await eventually(() => subscription.seconds() === 3600);
  kms.set('/common', { B: '2' });
  kms.imports.set('prod:/', ['/common']);
  kms.set('/', { A: '2' });
  await eventually(() => subscription.seconds() === 60);
});

test.run();
