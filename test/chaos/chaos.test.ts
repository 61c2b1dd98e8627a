// CHAOS_MINUTES and CHAOS_SEED choose the run. The seed fixes the faults and their order, but not the timing.
// The KMS server is a fake.
import { setTimeout as delay } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { HSM_DEVICES, HSM_SECRETS, KMS_SECRETS, SECRETS, VAULT_SECRETS } from '../../api/kube/resource.ts';
import { plug, unplug } from '../../dev/tokens.ts';
import { MARKER } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { FakeKms } from '../fakes/kms.ts';
import { seeded } from '../seeded.ts';
import { eventually } from '../suite.ts';
import { RealVault } from '../vault.ts';
import { agentOn, faultsOf, NODES, TOKEN_OBJECTS } from './faults.ts';
import { samplersOn, summaryOf } from './growth.ts';
import { writersOn } from './writers.ts';

const [MINUTES, SEED] = [Number(process.env.CHAOS_MINUTES ?? 30), Number(process.env.CHAOS_SEED ?? 1)];
/** Longer than an idle connection is kept. */
const REST_MS = 65_000;
const [kms, vault] = [new FakeKms(), new RealVault()];
const { test, stack, run } = onStack(`${MINUTES} minutes of faults, with the seed ${SEED}`, async () => {
  await Promise.all([kms.start(), vault.start()]);
  return { nodes: NODES, tokens: NODES };
});
test.after(() => (kms.stop(), vault.stop()));

const histories = new Map();
let writers, samplers, atRest;

const healthy = () =>
  eventually(async () => {
    const { tokens } = (await stack.api('GET', '/hsm/pool')).data;
    assert.equal(
      tokens.map(({ health }) => health),
      ['Healthy', 'Healthy', 'Healthy'],
    );
    return tokens;
  }, 120_000);

test('writers go on while one or two things at a time are broken', async () => {
  stack.patienceMs = 120_000;
  const agents = () => Array.from({ length: NODES }, (_, at) => stack.processes.pidOf(agentOn(at + 1)));
  const first = agents();
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { pkcs11: { capacity: { objects: TOKEN_OBJECTS } } } });
  await eventually(() => agents().every((pid) => pid && !first.includes(pid)), 120_000);
  await healthy();
  samplers = await samplersOn(stack);
  writers = await writersOn(stack, kms, vault);
  for (const writer of writers) {
    await eventually.passes(() => writer.write());
    await stack.apply(writer.object);
    await eventually(async () => Boolean(await stack.get(SECRETS, writer.key)));
    histories.set(writer, await stack.record(writer.key));
  }
  await delay(REST_MS);
  atRest = samplers.map(({ descriptors }) => descriptors());

  const [random, ending] = [seeded(SEED), new AbortController()];
  const { all, outside, pick } = faultsOf(stack, kms, random);
  const writing = Promise.all(writers.map((writer, at) => writer.run(seeded(SEED + 1 + at), ending.signal)));
  const [began, tally] = [Date.now(), {}];
  try {
    for (let share = 0; share < 1; share = (Date.now() - began) / (60_000 * MINUTES)) {
      const faults = share < 0.5 ? all : outside;
      const names = [
        ...new Set([pick(Object.keys(faults)), pick(Object.keys(faults))].slice(0, random() < 0.3 ? 2 : 1)),
      ];
      const ends = names.map((name) => ((tally[name] = (tally[name] ?? 0) + 1), faults[name]()));
      await delay(500 + 5000 * random());
      for (const end of ends) end();
      await delay(2000 + 8000 * random());
      if (share >= 0.5) for (const { sample } of samplers) await sample();
    }
  } finally {
    ending.abort();
    await writing;
  }
  console.log(tally);
  console.table(writers.map(({ key, sent, refused }) => ({ key, sent, refused })));
  for (const { key, sent, refused } of writers)
    assert.ok(sent - refused > 5 * MINUTES, `few writes to ${key} succeeded`);
});

test('no acknowledged write is lost, and every object heals unaided', async () => {
  await healthy();
  for (const writer of writers) {
    const resource = [HSM_SECRETS, KMS_SECRETS, VAULT_SECRETS].find(({ kind }) => kind === writer.object.kind);
    await eventually(() => Number(atob(histories.get(writer).at(-1).data.count)) >= writer.acknowledged, 120_000);
    await stack.reaches(writer.key, 'InSync', resource);
  }
});

test('no Secret was deleted, emptied, mixed from two versions or turned back', () => {
  for (const [{ key }, states] of histories) {
    assert.ok(
      states.every((state) => state?.data?.count),
      `${key} was deleted or emptied`,
    );
    const counts = states.map(({ data }) => Number(atob(data.count)));
    assert.equal(
      states.map(({ data }) => atob(data.again)),
      counts.map((count) => `${MARKER} ${count}`),
      key,
    );
    assert.equal(
      counts,
      counts.toSorted((a, b) => a - b),
      key,
    );
  }
});

test('no token has lost a PIN try', async () => {
  assert.equal(
    [...(await stack.metrics()).matchAll(/^hsm_secrets_token_pin_tries_level.* (\d)$/gm)].map(([, level]) => level),
    ['0', '0', '0'],
  );
});

test('in the second half, neither the hooks nor an agent has ended, or grown in memory', () => {
  assert.is(samplers.length, 1 + NODES);
  // A new process first grows to its working size, so the last third is compared with the one before.
  const all = samplers.map(({ name, taken }) => {
    const third = Math.ceil(taken.length / 3);
    const [before, after] = [taken.slice(-2 * third, -third), taken.slice(-third)].map(summaryOf);
    console.log(name, before, after);
    return { name, taken, before, after };
  });
  for (const { name, taken, before, after } of all) {
    assert.is(new Set(taken.map(({ pid }) => pid)).size, 1, `${name} ended by itself`);
    assert.ok(after.heap <= before.heap + 3, `the heap of ${name} grew`);
    assert.ok(after.resident <= 1.15 * before.resident, `${name} grew`);
  }
});

// An agent with busy tokens has a dozen more than one with none, so only like can be compared with like.
test('at rest, with a token on each node again, no process has more descriptors than before the faults', async () => {
  for (const [at, serial] of stack.serials.entries()) {
    unplug(stack.dir, serial);
    plug(stack.dir, serial, at + 1);
  }
  await delay(REST_MS);
  await healthy();
  for (const [at, { name, descriptors }] of samplers.entries()) {
    // A primary keeps a connection to each of its peers, and may be on another node by now.
    await eventually.passes(
      () => assert.ok(descriptors() <= atRest[at] + 3, `${name} has ${descriptors()}`),
      2 * REST_MS,
    );
    console.log(name, 'descriptors:', atRest[at], descriptors());
  }
});

test('once all is well, nothing is written', () => stack.assertSilent());

run();
