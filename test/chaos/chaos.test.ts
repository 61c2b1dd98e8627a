// docs/development.md has the variables that choose a run. The KMS server is a fake.
import { setTimeout as delay } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import {
  CLUSTER_HSM_SECRETS,
  HSM_DEVICES,
  HSM_SECRETS,
  KMS_SECRETS,
  SECRETS,
  VAULT_SECRETS,
} from '../../api/kube/resource.ts';
import { plug, unplug } from '../../dev/tokens.ts';
import { MARKER } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { FakeKms } from '../fakes/kms.ts';
import { Dice, seeded } from '../seeded.ts';
import { eventually, scratch } from '../suite.ts';
import { RealVault } from '../vault.ts';
import { CHANGES, changesOf } from './changes.ts';
import { CONDITIONS, conditionsOn } from './conditions.ts';
import { AGENTS, faultsOf, NODES, RESTARTING, TOKEN_OBJECTS } from './faults.ts';
import { LEAK_MIB, leakIn, probing, residentGrowthIn, samplerOf } from './growth.ts';
import { violationIn } from './history.ts';
import { Network } from './network.ts';
import { writersOn } from './writers.ts';

const { CHAOS_MINUTES = 30, CHAOS_SEED = 1, CHAOS_STORAGE = 'token', CHAOS_FAULTS, CHAOS_BUILD } = process.env;
const [MINUTES, SEED] = [Number(CHAOS_MINUTES), Number(CHAOS_SEED)];
/** Longer than an idle connection is kept. */
const REST_MS = 65_000;
/** Descriptors are counted after two such rests, which a short run does without. */
const RESTS = MINUTES >= 10;
const [kms, vault, probes, dice] = [new FakeKms(), new RealVault(), scratch(), new Dice(seeded(SEED))];
const { test, stack, run } = onStack(`${MINUTES} minutes of faults, with the seed ${SEED}`, async () => {
  await Promise.all([kms.start(), vault.start()]);
  Object.assign(process.env, probing(probes));
  return { nodes: NODES, tokens: NODES, build: CHAOS_BUILD };
});
test.before(() => delete process.env.NODE_OPTIONS);

/** By target, the states that it has been in. A restore of etcd starts a new list. */
const histories = new Map();
const network = new Network(stack, ['hooks', ...AGENTS]);
const samplers = ['hooks', ...AGENTS].map((name) => samplerOf(stack, probes, name));
const parts = { stack, kms, network, recordAnew };
const faults = faultsOf(parts, dice);
let writers, paths, others, atRest;
test.after(() => (kms.stop(), vault.stop(), network.stop(), others?.stop()));

const known = [...Object.keys(faults), ...CONDITIONS, ...CHANGES];
const chosen = CHAOS_FAULTS?.split(',') ?? known.filter((name) => !CHAOS_BUILD || !CHANGES.includes(name));
if (!chosen.every((name) => known.includes(name))) throw new Error(`CHAOS_FAULTS are among ${known.join()}`);

const tokensNow = async () => (await stack.api('GET', '/hsm/pool')).data.tokens;
const healthy = () =>
  eventually.passes(async () => {
    assert.equal(
      (await tokensNow()).map(({ health }) => health),
      ['Healthy', 'Healthy', 'Healthy'],
    );
  }, 120_000);

async function recordAnew() {
  for (const key of writers.flatMap(({ targets }) => targets)) {
    await eventually(() => stack.get(SECRETS, key), 180_000);
    histories.set(key, [...(histories.get(key) ?? []), await stack.record(key)]);
  }
}

async function setUp() {
  stack.patienceMs = 120_000;
  if (chosen.includes('fill-token')) {
    const agents = () => AGENTS.map((name) => stack.processes.pidOf(name));
    const first = agents();
    await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { pkcs11: { capacity: { objects: TOKEN_OBJECTS } } } });
    await eventually(() => agents().every((pid) => pid && !first.includes(pid)), 120_000);
    await healthy();
  }
  await network.start();
  ({ writers, paths } = await writersOn(stack, kms, vault));
  await healthy();
  for (const writer of writers) await eventually.passes(() => writer.write());
  await stack.apply(...writers.flatMap(({ object }) => object ?? []));
  await recordAnew();
  others = await conditionsOn(stack, chosen);
  if (RESTS) await delay(REST_MS);
  atRest = samplers.map(({ descriptors }) => descriptors());
}

/** The conditions and the one or two faults of a round. A condition that is asked for by name is in every round. */
function nextRound(mayRestart) {
  const conditions = CONDITIONS.filter((name) => chosen.includes(name) && (CHAOS_FAULTS || dice.chance(0.25)));
  const possible = chosen.filter((name) => name in faults && (mayRestart || !RESTARTING.includes(name)));
  const picked = [dice.pick(possible), dice.chance(0.3) && dice.pick(possible)].filter(Boolean);
  return [...conditions, ...new Set(picked.includes('restore-etcd') ? ['restore-etcd'] : picked)];
}

/** A move replaces the agents, so what is left of the changes is done before memory is followed. */
async function finish(changes) {
  const deadline = Date.now() + 300_000;
  for await (const change of changes) {
    assert.ok(Date.now() < deadline, `${change} does not end`);
    await delay(2000);
  }
}

test('writers and readers go on while things are broken', async () => {
  await setUp();
  const ending = new AbortController();
  const clients = Promise.all([
    ...writers.map((writer, at) => writer.run(seeded(SEED + 1 + at), ending.signal)),
    ...[...paths.values()].map((path) => path.keepReading(ending.signal)),
  ]);
  const [began, changes] = [performance.now(), changesOf(parts, chosen, CHAOS_STORAGE)];
  try {
    for (let share = 0; share < 1; share = (performance.now() - began) / (60_000 * MINUTES)) {
      const [names, ends] = [nextRound(share < 0.5), []];
      const change = share < 0.5 ? (await changes.next()).value : await finish(changes);
      parts.primaryNode = (await tokensNow().catch(() => [])).find(({ role }) => role === 'Primary')?.nodeName;
      console.log(`${Math.round(performance.now())} ms: ${names.join(', ')}${change ? `, during ${change}` : ''}`);
      try {
        for (const name of names) ends.unshift(await (faults[name] ?? others.conditions[name])());
        await delay(dice.between(500, 12_000));
      } finally {
        for (const end of ends) await end();
      }
      for (let rests = dice.between(2, 8); rests > 0; rests--) {
        await delay(1000);
        if (share >= 0.5 && rests <= 2) for (const { sample } of samplers) await sample();
      }
    }
  } finally {
    ending.abort();
    await clients;
  }
  console.table(writers.map(({ key, sent, refused }) => ({ key, sent, refused })));
  for (const { key, sent, refused } of writers)
    assert.ok(sent - refused > 5 * MINUTES, `few writes to ${key} succeeded`);
});

test('the reads and writes of each path are linearizable, and no failed write follows a later one', async () => {
  for (const path of paths.values()) await eventually(() => path.read(), 120_000);
  console.table([...paths].map(([path, { writes, reads }]) => ({ path, writes: writes.length, reads: reads.length })));
  const violations = [...paths].map(([path, history]) => [path, violationIn(history)]).filter(([, why]) => why);
  assert.ok(violations.length === 0, violations.map((pair) => pair.join(': ')).join('\n'));
});

function assertTargetsSound() {
  const violations = [...histories].flatMap(([key, lists]) =>
    lists.flatMap((states) =>
      states.flatMap((state, at) => {
        if (!state?.data?.count) return `${key} was deleted or emptied`;
        const [before, count] = [states[at - 1], state].map((each) => Number(atob(each?.data?.count ?? '')));
        if (atob(state.data.again) !== `${MARKER} ${count}`) return `${key} mixed two versions`;
        return count < before ? `${key} went back from ${before} to ${count}` : [];
      }),
    ),
  );
  assert.ok(violations.length === 0, violations.join('\n'));
}

test('no Secret was deleted, emptied, mixed from two versions or turned back', assertTargetsSound);

test('every object heals unaided, and its Secrets get the last acknowledged write', async () => {
  await healthy();
  const kinds = [CLUSTER_HSM_SECRETS, HSM_SECRETS, KMS_SECRETS, VAULT_SECRETS];
  for (const { key, object, targets, acknowledged } of writers.filter((writer) => writer.object)) {
    for (const target of targets) {
      const held = () => Number(atob(histories.get(target).at(-1).at(-1).data.count));
      await eventually.passes(
        () => assert.ok(held() >= acknowledged, `${target} has ${held()}, not ${acknowledged}`),
        120_000,
      );
    }
    await stack.reaches(
      key,
      'InSync',
      kinds.find(({ kind }) => kind === object.kind),
    );
  }
  assertTargetsSound();
});

test('no token has lost a PIN try', async () => {
  assert.equal(
    [...(await stack.metrics()).matchAll(/^hsm_secrets_token_pin_tries_level.* (\d)$/gm)].map(([, level]) => level),
    ['0', '0', '0'],
  );
});

test('in the second half, neither the hooks nor an agent has ended, or leaked memory', () => {
  assert.ok(samplers[0].taken.length >= 4, 'the run was too short to follow memory');
  const all = samplers.map(({ name, taken }) => ({
    name,
    samples: taken.length,
    processes: new Set(taken.map(({ pid }) => pid)).size,
    liveMiB: taken.at(-1).live,
    leakedMiB: leakIn(taken),
    newCodeMiB: taken.at(-1).code - taken[0].code,
    residentGrowth: residentGrowthIn(taken),
  }));
  console.table(all);
  for (const { name, processes, leakedMiB, residentGrowth } of all) {
    assert.is(processes, 1, `${name} ended by itself`);
    assert.ok(leakedMiB <= LEAK_MIB, `${name} leaks`);
    assert.ok(residentGrowth <= 1.15, `${name} grew`);
  }
});

// An agent with busy tokens has a dozen more than one with none, so only like can be compared with like.
if (RESTS)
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

test('once all is well, nothing is written, even where a webhook changes each Secret', async () => {
  if (chosen.includes('webhook')) await others.conditions.webhook();
  for (const writer of writers) await eventually.passes(() => writer.write());
  await stack.assertSilent();
});

run();
