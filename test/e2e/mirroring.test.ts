import { cpSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { HSM_DEVICES, HSM_POOLS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { newToken, plug, unplug } from '../../dev/tokens.ts';
import { eventually, scratch } from '../suite.ts';
import { encoded, hsmDevice, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('mirroring', { nodes: 3, tokens: 3 });
const tokens = async (query = '') => (await stack.api('GET', `/hsm/pool${query}`)).data.tokens;
const nodeOf = ({ nodeName }) => Number(nodeName.slice(-1));
const NEW_PIN = `rotated-${MARKER}`;

const healthy = (count) =>
  eventually(async () => {
    const { aggregatedDevices, mirroring } = await stack.pool();
    assert.equal(
      aggregatedDevices.map(({ health, pin, lag }) => [health, pin, lag]),
      Array.from({ length: count }, () => ['Healthy', 'Accepted', 0]),
    );
    assert.equal([mirroring.members, mirroring.missing], [count, []]);
    return aggregatedDevices;
  });

async function pull({ serialNumber }) {
  unplug(stack.dir, serialNumber);
  await eventually(async () =>
    (await tokens()).some((token) => token.serialNumber === serialNumber && token.health === 'Missing'),
  );
}

test("a write reaches every token, and the pool's status shows each one's role", async () => {
  await stack.deliver('default/mirrored', { key: MARKER });
  await eventually(async () => (await stack.pool()).aggregatedDevices.every(({ capacity }) => capacity.secrets === 1));
  assert.equal((await healthy(3)).map(({ role }) => role).toSorted(), ['Primary', 'ReadOnly', 'ReadOnly']);
  const { mirroring, recipients } = await stack.pool();
  assert.equal([mirroring.enabled, mirroring.mirroredNodes.length, recipients.length], [true, 2, 1]);
});

test("under a stream of writes, the primary's token is pulled and its agent killed: nothing is lost or turned back", async () => {
  await stack.deliver('default/stream', { count: '0' });
  const states = await stack.record('default/stream');
  const primary = (await tokens()).find(({ role }) => role === 'Primary');
  const stream = { stop: false, acknowledged: [], longestGap: 0 };
  const writing = (async () => {
    for (let count = 1, last = Date.now(); !stream.stop; count++) {
      const { status } = await stack.api('PATCH', '/hsm/secrets/default%2Fstream', {
        data: { count: `${count}`, [`seen-${count}`]: '' },
      });
      if (status !== 200) continue;
      stream.acknowledged.push(count);
      [stream.longestGap, last] = [Math.max(stream.longestGap, Date.now() - last), Date.now()];
    }
  })();
  const more = (count, from = stream.acknowledged.length) =>
    eventually(() => stream.acknowledged.length >= from + count);

  try {
    await more(15);
    unplug(stack.dir, primary.serialNumber);
    const release = stack.kill(`hsm-secrets.dev-discovery.${primary.nodeName}`);
    await more(15);
    await eventually(async () => (await stack.pool()).mirroring.failoverCount > 0);
    plug(stack.dir, primary.serialNumber, (nodeOf(primary) % 3) + 1);
    await eventually(async () => (await tokens()).every(({ role }) => role));
    await more(15);
    release();
  } finally {
    stream.stop = true;
    await writing;
  }
  console.log(`The longest wait between acknowledged writes was ${stream.longestGap} ms.`);

  const { data } = (await stack.api('GET', '/hsm/secrets/default%2Fstream')).data;
  assert.equal(
    stream.acknowledged.filter((count) => !(`seen-${count}` in data)),
    [],
  );
  await eventually(() => states.at(-1).data.count === data.count);
  const counts = states.map((secret) => Number(atob(secret.data.count)));
  assert.equal(
    counts,
    counts.toSorted((a, b) => a - b),
  );
  await healthy(3);
  await pull(primary);
  assert.is(
    (await stack.direct(primary.serialNumber)('get default/stream --key count')).output,
    `${atob(data.count)}\n`,
  );
  plug(stack.dir, primary.serialNumber, nodeOf(primary));
  await healthy(3);
});

test('a frozen primary that resumes does not apply a failed write over a later one', async () => {
  await stack.deliver('default/frozen', { key: 'first' });
  const { nodeName } = (await stack.api('GET', '/hsm/pool')).data.tokens.find(({ role }) => role === 'Primary');
  const agent = stack.processes.pidOf(`hsm-secrets.dev-discovery.${nodeName}`);
  process.kill(agent, 'SIGSTOP');
  try {
    const stale = await stack.api('PUT', '/hsm/secrets/default%2Ffrozen', { data: { key: 'stale' } });
    const { version } = await eventually(() => stack.store('default/frozen', { key: MARKER }));
    process.kill(agent, 'SIGCONT');
    await healthy(3);
    // The primary takes writes in order, so by this one it has dealt with what it was sent while frozen.
    await eventually(() => stack.store('default/after-the-freeze', { key: MARKER }));
    const { data } = await stack.api('GET', '/hsm/secrets/default%2Ffrozen');
    assert.equal([data.version, data.data], [version, encoded({ key: MARKER })], stale.error?.reason);
    await stack.holds('default/frozen', { key: MARKER });
  } finally {
    process.kill(agent, 'SIGCONT');
  }
});

test('without a majority, reads go on, absence is not claimed, and a write is refused with the way out', async () => {
  const [, ...others] = await tokens();
  for (const token of others) await pull(token);
  await stack.reaches('hsm-secrets/dev-pool', 'NoQuorum', HSM_POOLS);
  const { errors } = await stack.hsm.refused('create refused --from-literal a=b', 5, 'kubectl hsm pool forget');
  for (const { serialNumber } of others) assert.match(errors, serialNumber);
  await stack.apply(hsmSecret('default/minority', { hsmPath: 'default/mirrored' }), hsmSecret('default/unknown'));
  await stack.holds('default/minority', { key: MARKER });
  await stack.reaches('default/unknown', 'NoQuorum');
  for (const { serialNumber } of others) plug(stack.dir, serialNumber);
  await healthy(3);
  await stack.reaches('default/unknown', 'PathNotFound');
});

test('a token written elsewhere and brought back raises an Event, and the losing version is in history', async () => {
  await stack.deliver('default/contested', { key: 'base' });
  const away = (await healthy(3)).find(({ role }) => role === 'ReadOnly');
  await pull(away);
  await stack.direct(away.serialNumber)('update default/contested --from-literal key=elsewhere');
  await stack.store('default/contested', { key: 'here' });
  plug(stack.dir, away.serialNumber);
  await eventually(async () =>
    (await stack.events('hsm-secrets/dev-pool')).some(({ reason }) => reason === 'WriteConflict'),
  );
  await healthy(3);
  await stack.holds('default/contested', { key: 'here' });
  const { revisions } = await stack.hsm.json('history default/contested');
  await stack.hsm(`rollback default/contested --to ${revisions.find(({ state }) => state === 'conflict').revision}`);
  await stack.holds('default/contested', { key: 'elsewhere' });
});

test('rotate-pin changes every token, and finishes on one that was away', async () => {
  const away = (await tokens()).at(-1);
  await pull(away);
  await stack.hsm.refused('rotate-pin --force', 4, 'no token was asked', { input: `wrong\n${NEW_PIN}\n${NEW_PIN}\n` });
  const { output, errors } = await stack.hsm('rotate-pin', { input: `${DEV_PIN}\n${NEW_PIN}\n${NEW_PIN}\ny\n` });
  assert.match(output, '2 of 3 tokens have the new PIN');
  assert.match(errors, `${away.serialNumber} is away`);
  await eventually.passes(async () => assert.equal((await stack.pool()).oldPin, { neededBy: [away.serialNumber] }));
  plug(stack.dir, away.serialNumber);
  await healthy(3);
  await stack.holds('hsm-secrets/hsm-pin', { pin: NEW_PIN });
  await pull(away);
  await stack.direct(away.serialNumber, NEW_PIN)('list');
  plug(stack.dir, away.serialNumber);
  await healthy(3);
});

test('a PIN Secret that goes back, or is deleted, shows while the pool still serves', async () => {
  const pinSecret = 'hsm-secrets/hsm-pin';
  await stack.patch(SECRETS, pinSecret, { data: encoded({ pin: DEV_PIN }) });
  await stack.reaches('hsm-secrets/dev', 'PinMismatch', HSM_DEVICES);
  await stack.hsm.refused('doctor', 5, 'holds a PIN that a rotation replaced');
  await stack.kubectl('-n hsm-secrets delete secret hsm-pin');
  await stack.reaches('hsm-secrets/dev', 'PinMissing', HSM_DEVICES);
  await stack.store('default/contested', { key: 'with no PIN Secret' });
  await stack.kube.create(SECRETS, manifest(SECRETS, pinSecret, { data: encoded({ pin: NEW_PIN }) }));
  await stack.reaches('hsm-secrets/dev', 'Serving', HSM_DEVICES);
});

test("two pools share nothing, and one's agent cannot call the other's", async () => {
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', {
    metadata: { annotations: { 'hsm.j5t.io/default': 'true' } },
    spec: { pkcs11: { tokenLabel: 'dev' } },
  });
  await eventually(
    async () =>
      (await stack.list(PODS, 'hsm-secrets')).filter(({ spec }) =>
        spec.containers[0].args.join().includes('tokenLabel'),
      ).length === 3,
    60_000,
  );
  await stack.kube.create(SECRETS, manifest(SECRETS, 'hsm-secrets/other-pin', { data: encoded({ pin: 'other-pin' }) }));
  plug(stack.dir, await newToken(stack.dir, 'other', 'other-pin'), 1);
  const pkcs11 = { tokenLabel: 'other', pinSecret: { name: 'other-pin', key: 'pin' } };
  await stack.apply(hsmDevice('hsm-secrets/other', pkcs11, { nodeSelector: { 'kubernetes.io/hostname': 'node-1' } }));
  await stack.reaches('hsm-secrets/other', 'Serving', HSM_DEVICES);
  await healthy(3);

  await stack.store('default/mirrored', { key: 'of the other pool' }, '?device=other');
  await stack.apply(hsmSecret('default/of-other', { hsmPath: 'default/mirrored', deviceRef: { name: 'other' } }));
  await stack.holds('default/of-other', { key: 'of the other pool' });
  assert.equal((await stack.hsm.json('list --device other')).secrets, ['default/mirrored']);
  assert.is((await stack.hsm('get default/mirrored --key key')).output, `${MARKER}\n`);

  const { status } = (await stack.list(PODS, 'hsm-secrets')).find(({ metadata }) => metadata.name.startsWith('dev-'));
  const call = async (pool) =>
    stack.callAgent(
      status.podIP,
      await stack.tokenOf('hsm-secrets/other-hsm-agent', [`hsm.j5t.io/pool/hsm-secrets/${pool}`]),
    );
  assert.equal([await call('other'), await call('dev')], [401, 403]);
});

test('the move: in a new cluster, one token of three brings every Secret back, though a blank one came first', async () => {
  const keys = ['default/mirrored', 'default/stream', 'default/contested'];
  const before = await Promise.all(keys.map(async (key) => (await stack.get(SECRETS, key)).data));
  const [first, second, carried] = (await tokens()).map(({ serialNumber }) => serialNumber);
  const [from, dir] = [stack.dir, scratch()];
  await stack.stop();

  await stack.start({ dir, nodes: 2, tokens: 0 });
  await stack.patch(SECRETS, 'hsm-secrets/hsm-pin', { data: encoded({ pin: NEW_PIN }) });
  await stack.apply(...keys.map((key) => hsmSecret(key)));
  const blank = await newToken(dir, 'dev', NEW_PIN);
  plug(dir, blank, 1);
  await stack.reaches(keys[0], 'PathNotFound');

  cpSync(join(from, 'tokens', carried), join(dir, 'tokens', carried), { recursive: true });
  await stack.dev(`plug DIR ${carried} --node 2`);
  await eventually(async () => (await tokens()).some(({ health }) => health === 'Foreign'));
  await stack.hsm.refused(`pool use ${carried}`, 1, 'will stop serving');
  await stack.hsm(`pool use ${carried} --force`);
  for (const key of keys) await stack.reaches(key, 'InSync');
  assert.equal(await Promise.all(keys.map(async (key) => (await stack.get(SECRETS, key)).data)), before);

  await stack.hsm.refused('update default/mirrored --from-literal key=moved', 5, `kubectl hsm pool forget ${first}`);
  await stack.hsm.refused(`pool forget ${first}`, 1, 'will be lost');
  for (const serial of [first, second]) await stack.hsm(`pool forget ${serial} --force`);
  await stack.hsm(`pool add ${blank}`);
  await healthy(2);
  await stack.hsm('update default/mirrored --from-literal key=moved');
  await stack.holds('default/mirrored', { key: 'moved' });
});

run();
