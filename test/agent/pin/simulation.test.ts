// The agent's and the KMS plugin's own PIN code, with real files, on FAKE cards and a FAKE cluster.
// PIN_SCHEDULES sets how many seeded schedules run, and PIN_SEED the first.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { selectSlots } from '../../../agent/discovery/selection.ts';
import { Token } from '../../../agent/discovery/token.ts';
import { JointLedger, nodeLedger, THIS_NODE } from '../../../agent/kms-plugin/node-ledger.ts';
import { NodePins } from '../../../agent/kms-plugin/node-pins.ts';
import { pinsInFile, pinsOf, pinsOnNode } from '../../../agent/kms-plugin/pin-file.ts';
import { memoryLedger } from '../../../agent/pin/ledger.ts';
import { oldPinOf } from '../../../agent/pin/pin-secret.ts';
import { Fault } from '../../../api/fault.ts';
import { FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { Dice, seeded } from '../../seeded.ts';
import { scratch, suite } from '../../suite.ts';
import { Cluster, tended } from './cluster.ts';

const test = suite('PINs, in seeded schedules');
const PINS = ['pin-1', 'pin-2', 'pin-3', 'pin-4'];
const SCHEDULES = Number(process.env.PIN_SCHEDULES ?? 60);
const FIRST = Number(process.env.PIN_SEED ?? 1);

/** It has one port. The first node is a control-plane node, with PIN files. */
class Node {
  card;
  token;

  constructor(world, name, pinFile) {
    Object.assign(this, { world, name, pinFile });
  }

  files = () => (this.pinFile ? pinsOf(pinsOnNode(this.pinFile)) : []);

  ledger() {
    const { world, pinFile, name: node } = this;
    return new JointLedger({ cluster: world.cluster.context().ledger, pinFile, node, isUrgent: () => false });
  }

  async find(context) {
    this.library = new FakeLibrary([this.card], { maker: this.card.showsTries ? 'SoftHSM' : 'Unknown' });
    const module = this.library.module();
    const [found] = selectSlots(await module.exclusively(() => module.call('slots')), {}, undefined).found;
    return new Token(module, found, context);
  }

  /** One round of its agent. */
  async run() {
    const { pinFile, name: node } = this;
    const context = this.world.cluster.context(node);
    const tokens = () => (this.token ? [this.token] : []);
    const pins = pinFile && new NodePins({ ...context, pinFile, tokens, isSettled: () => true });
    pins?.update();
    if (this.card) {
      this.token ??= await this.find(pinFile ? { ...context, ...pins.context, ledger: this.ledger() } : context);
      await tended(this.token, 1);
    }
    if (!pinFile || this.library?.halted) return;
    pins.update();
    // While an agent runs, the plugin gets its keys through it.
    if (this.card && this.card === this.lastOpened && this.files().includes(this.card.pin))
      assert.ok(this.token.opened, `the agent does not open what the plugin could: ${this.token.fault?.message}`);
    if (this.token?.opened) this.lastOpened = this.card;
  }

  /** Whether the KMS plugin opens the card by itself. */
  async startCold() {
    const { pinFile } = this;
    const { capacity, history, world } = this.world.cluster.context();
    const alone = { node: THIS_NODE, guest: true, ledger: nodeLedger(pinFile), pins: () => pinsInFile(pinFile) };
    this.token = undefined;
    const token = await this.find({ capacity, history, world, onChange() {}, ...alone });
    await tended(token, 2);
    return token.opened !== undefined;
  }
}

class World {
  cluster = new Cluster(PINS[0]);
  /** Every version of the PIN Secret that Git has had. */
  commits = [{ pin: PINS[0], previous: undefined }];
  backups = [];
  violations = [];
  isCold = false;

  constructor(seed, folder) {
    this.dice = new Dice(seeded(seed));
    mkdirSync(folder);
    writeFileSync(join(folder, 'pin'), '');
    this.nodes = [new Node(this, 'a', join(folder, 'pin')), new Node(this, 'b'), new Node(this, 'c')];
    this.cards = [...'ABC'].map((serial) => this.cardOf(serial, PINS[0]));
    for (const [at, node] of this.nodes.entries()) node.card = this.cards[at];
    this.cards.push(this.cardOf('STRANGER', 'their-pin'));
  }

  isMember = ({ serial }) => this.cluster.members.some((member) => member.serial === serial);
  spare = () => this.cards.filter((card) => !this.nodes.some((node) => node.card === card));

  cardOf(serial, pin) {
    const card = new FakeToken({ serial, pin, showsTries: this.dice.chance(0.7), mistakes: 0, spent: new Set() });
    // A card that hides its count cannot be kept from its last try, so it has many.
    if (!card.showsTries) card.maxTries = 100;
    const verify = card.verify.bind(card);
    card.verify = (user, offered) => {
      const { pin: current, previous } = this.cluster;
      const isOpen = this.nodes.some((node) => node.card === card && node.token?.opened);
      if (offered === previous && offered !== current && !this.isMember(card) && !this.isCold && !isOpen)
        this.violations.push(`${serial} is no member, and was offered the old PIN`);
      if (card.spent.has(offered) && offered !== card.pin) this.violations.push(`${offered} cost ${serial} two tries`);
      if (offered === card.pin) card.spent.clear();
      else card.mistakes += Number(Boolean(card.spent.add(offered)));
      verify(user, offered);
    };
    return card;
  }

  async settle() {
    for (let round = 0; round < 3; round++) for (const node of this.nodes) await node.run();
  }

  holders() {
    const { pins, poolPins } = this.cluster.context();
    return oldPinOf(pins, poolPins)?.holders ?? [];
  }
}

/** What happens when everyone follows the manual. */
const ORDINARY = {
  run: (_world, node) => node.run(),
  settle: (world) => world.settle(),
  restart: (_world, node) => void (node.token = undefined),
  replug(world, node) {
    Object.assign(node, {
      card: world.dice.pick([undefined, ...world.spare()]),
      token: undefined,
      lastOpened: undefined,
    });
  },
  rotate(world) {
    const { cluster, dice } = world;
    if (cluster.pin === undefined || world.holders().length > 0) return;
    cluster.rotateTo(dice.pick(PINS.filter((pin) => pin !== cluster.pin)));
    world.commits.push({ pin: cluster.pin, previous: cluster.previous });
  },
  removeOldPin(world) {
    if (world.holders().length > 0 || world.cluster.pin === undefined) return;
    world.cluster.previous = undefined;
    world.commits.push({ pin: world.cluster.pin, previous: undefined });
  },
  async startCold(world, _node, [node] = world.nodes) {
    if (!node.card) return;
    const wasOpen = node.token?.opened !== undefined;
    world.isCold = true;
    const opened = await node.startCold();
    world.isCold = false;
    assert.ok(opened || !wasOpen, 'the plugin cannot open the card that the agent had open');
  },
};

const MISHAPS = {
  revert: ({ cluster, dice, commits }) => void Object.assign(cluster, dice.pick(commits)),
  mistype: ({ cluster }) => void (cluster.pin = 'a-typo'),
  deleteSecret: ({ cluster }) => void Object.assign(cluster, { pin: undefined, previous: undefined }),
  repair: ({ cluster, commits }) => void Object.assign(cluster, commits.at(-1)),
  backUp: ({ cluster, backups }) => void backups.push(cluster.snapshot()),
  restore({ dice, backups, cards }) {
    dice.pick(backups)?.();
    // The ledger went back too.
    for (const card of cards) card.spent.clear();
  },
  loseState({ cluster, cards }) {
    Object.assign(cluster, { ledger: memoryLedger(), records: { salt: 'salt', tokens: [], retired: [] } });
    for (const card of cards) card.spent.clear();
  },
  forget(world) {
    if (world.cluster.members.length > 1) world.cluster.forget(world.dice.pick(world.spare()).serial);
  },
  /** The agent dies just after the card has changed its PIN. */
  async crash({ cluster }, node) {
    if (!node.token) return;
    node.library.onCall = (call) => {
      if (call !== 'C_SetPIN') return undefined;
      node.library.halted = true;
      cluster.onWrite = () => {
        throw new Fault('KubernetesFailed', 'this agent is dead');
      };
      return 'crash-after';
    };
    await node.run();
    [cluster.onWrite, node.token, node.library] = [];
  },
};

function check(world, filesFitted) {
  const { cluster, nodes, cards, violations } = world;
  assert.equal(violations, []);
  for (const card of cards) assert.ok(card.wrong.user < card.maxTries, `${card.serial} is locked`);
  const [first] = nodes;
  if (first.card && (first.card === filesFitted || first.token?.opened))
    assert.ok(first.files().includes(first.card.pin), `the node has lost the PIN of ${first.card.serial}`);
  for (const { card, token } of nodes) {
    if (!token?.opened || (cluster.pin && [cluster.pin, cluster.previous].includes(card.pin))) continue;
    assert.ok(token.state().pinFault, `nothing says that the Secret would not open ${card.serial}`);
  }
}

async function runSchedules(events, finish) {
  const root = scratch();
  for (let seed = FIRST; seed < FIRST + SCHEDULES; seed++) {
    const world = new World(seed, join(root, String(seed)));
    const { dice, nodes, cluster } = world;
    const story = [];
    try {
      await world.settle();
      for (let step = 0; step < 50; step++) {
        const [name, node] = [dice.pick(['run', 'run', 'rotate', ...Object.keys(events)]), dice.pick(nodes)];
        const [{ card, files }] = nodes;
        const fitted = card && files().includes(card.pin) ? card : undefined;
        await events[name](world, node);
        // The agent does this every second.
        await nodes[0].ledger().share();
        cluster.now += 200_000;
        const cards = nodes.map((each) => `${each.card?.serial}=${each.card?.pin}`);
        story.push(`${name} ${node.name}: Secret ${cluster.pin}/${cluster.previous}, ${cards}, files ${files()}`);
        check(world, fitted);
      }
      await finish?.(world);
    } catch (error) {
      throw new Error(`PIN_SEED=${seed}: ${error.message} ${world.violations}\n${story.join('\n')}`, { cause: error });
    }
    rmSync(join(root, String(seed)), { recursive: true });
  }
}

test('rotations, restarts and moves leave every member on the newest PIN, and the stranger on its own', () =>
  runSchedules(ORDINARY, async (world) => {
    for (const [at, node] of world.nodes.entries()) Object.assign(node, { card: world.cards[at], token: undefined });
    await world.settle();
    const { pin } = world.cluster;
    assert.equal([world.cards.map((card) => card.pin), world.holders()], [[pin, pin, pin, 'their-pin'], []]);
  }));

test('whatever becomes of the Secrets, a wrong PIN costs one try, shows, and takes no PIN from a node', () =>
  runSchedules({ ...ORDINARY, ...MISHAPS }));

test.run();
