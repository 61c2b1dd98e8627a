import * as assert from 'uvu/assert';
import { sealValue } from '../../agent/envelope/sealed-value.ts';
import { HSM_DEVICES, HSM_SECRETS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { encoded, manifest, MARKER } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';

const { test, stack, run } = onStack('sealed values at scale');
const COUNT = 1000;

async function agreements() {
  const [{ status }] = await stack.list(PODS, 'hsm-secrets');
  return Number(/_count\{.*operation="agree".*\} (\d+)/.exec(await stack.metrics(`${status.podIP}:9091`))[1]);
}

test(`${COUNT} sealed Secrets work on a token of 128 objects, which is asked to open one thing`, async () => {
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { pkcs11: { capacity: { objects: 128 } } } });
  await eventually(async () => (await stack.pool()).aggregatedDevices[0].capacity.maxObjects === 128);
  const { recipients, aggregatedDevices } = await stack.pool();
  assert.is(await agreements(), 1, "opening the token's data key takes one");
  for (let number = 0; number < COUNT; number++) {
    const key = await sealValue(Buffer.from(`${MARKER}-${number}`), recipients, `default/sealed-${number}`);
    await stack.kube.create(
      HSM_SECRETS,
      manifest(HSM_SECRETS, `default/sealed-${number}`, { spec: { sources: [{ sealed: { key } }] } }),
    );
  }
  await eventually(
    async () => (await stack.metrics()).includes(`kind="HSMSecret",ready="True",reason="InSync"} ${COUNT}`),
    300_000,
  );
  const secrets = await stack.list(SECRETS, 'default');
  assert.is(secrets.length, COUNT);
  for (const { metadata, data } of secrets)
    assert.equal(data, encoded({ key: metadata.name.replace('sealed', MARKER) }));
  assert.is((await stack.pool()).aggregatedDevices[0].capacity.objects, aggregatedDevices[0].capacity.objects);

  for (const name of ['hooks', 'engine']) stack.kill(name)();
  await eventually(
    async () =>
      Number(/_count\{controller="hsmsecret",code="429"\} (\d+)/.exec(await stack.metrics())[1]) >= COUNT &&
      stack.log('hooks').split('hooks are running').length === 3,
    300_000,
  );
  assert.is(await agreements(), 2, "opening the pool's identity takes one more");
});

run();
