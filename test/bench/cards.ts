// How long a change takes on the Pico HSM's firmware, slowed to a board's pace, beside pkcs11-tool on the same card.
// main.ts runs this file in private namespaces.
import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { HSM_SECRETS } from '../../api/kube/resource.ts';
import { succeed } from '../command.ts';
import { CardCluster } from '../devices/card-cluster.ts';
import { prepareNamespaces } from '../devices/isolated.ts';
import { CHIPS, OPENSC, PicoRig, PIN } from '../devices/pico-rig.ts';
import { scratch } from '../suite.ts';
import { Arrivals, percentile } from './figures.ts';

const [SECRETS, APDU_MS, CHANGES, PEER_WRITES] = [80, 30, 20, 3];
/** Long enough for the agent to destroy the old version, so that it is counted, and does not delay the next write. */
const PAUSE_MS = 2000;
const medianAndWorst = (numbers) => [0.5, 1].map((share) => percentile(numbers, share).toFixed(0)).join(' / ');

async function product(stack, name, cards) {
  const path = `default/${name}`;
  await stack.provision(name, cards);
  for (let at = 1; at < SECRETS; at++) await stack.store(`default/other-${at}`, { password: `other ${at}` });
  await stack.deliver(path, { password: 'start' });
  const arrivals = new Arrivals(stack.kube);
  await arrivals.watch.synced;
  for (const card of cards) card.delayMs = APDU_MS;

  const [stored, delivered, apdus] = [[], [], []];
  for (let change = 0; change < CHANGES; change++) {
    for (const card of cards) card.resetCounts();
    const [started, arrived] = [performance.now(), arrivals.of(path, `${change}`)];
    await stack.store(path, { password: `${change}` });
    stored.push(performance.now() - started);
    delivered.push((await arrived) - started);
    await delay(PAUSE_MS);
    apdus.push(Math.max(...cards.map((card) => card.apdus)));
  }
  arrivals.watch.stop();
  await stack.delete(HSM_SECRETS, path);
  await stack.remove(name);
  return { stored, delivered, apdus };
}

/** The tool must be of the module's own build: both load libopensc. */
async function pkcs11Tool(rig, card) {
  const beside = join(dirname(OPENSC), '../bin/pkcs11-tool');
  const file = join(scratch(), 'value');
  writeFileSync(file, 'value');
  await rig.startPcscd();
  await card.plug();
  const [stored, apdus] = [[], []];
  for (let write = 0; write < PEER_WRITES; write++) {
    const args = `--module ${OPENSC} --login --pin ${PIN} --write-object ${file} --type data --private --label peer-${write}`;
    card.resetCounts();
    const started = performance.now();
    await succeed(existsSync(beside) ? beside : 'pkcs11-tool', args.split(' '));
    stored.push(performance.now() - started);
    apdus.push(card.apdus);
  }
  await rig.stopPcscd();
  return { stored, apdus };
}

const figuresOf = ({ stored, delivered, apdus }) => ({
  'Secrets on a card; ms an APDU': `${SECRETS}; ${APDU_MS}`,
  'Start of a write to its acknowledgement, median / worst, ms': medianAndWorst(stored),
  ...(delivered && { 'Start of a write to the changed Secret, median / worst, ms': medianAndWorst(delivered) }),
  'APDUs to a card for each write, median / worst': medianAndWorst(apdus),
});

prepareNamespaces();
const rig = new PicoRig(CHIPS.firmware);
rig.installReaders();
const stack = await new CardCluster().start();
const single = await product(stack, 'single', rig.cards.slice(0, 1));
const peer = await pkcs11Tool(rig, rig.cards[0]);
await rig.reset();
const pair = await product(stack, 'pair', rig.cards);
await stack.stop();

const columns = { 'One card': figuresOf(single), 'Two cards': figuresOf(pair), 'pkcs11-tool': figuresOf(peer) };
writeFileSync(process.env.ISOLATED_RESULTS, JSON.stringify(columns));
process.exit(0);
