import { memoryLedger } from '../../../../agent/pin/ledger.ts';
import { ADOPTION_DELAY_MS } from '../../../../agent/replication/pool-choice.ts';
import { history, list, read } from '../../../../agent/replication/reader.ts';
import { commit } from '../../../../agent/replication/writer.ts';
import { Fault } from '../../../../api/fault.ts';
import { fakeCheckpoints, FakeDisk } from '../../../fakes/disk.ts';
import { FakeToken } from '../../../fakes/token.ts';
import { Agent, NEVER, tokenOn, worldOf } from './agent.ts';
import { Network } from './network.ts';
import { PinSecrets } from './pin-secrets.ts';
import { Scheduler } from './scheduler.ts';

export const DAY_MS = 24 * 3600 * 1000;

const mapValues = (values, convert) =>
  Object.fromEntries(Object.entries(values).map(([key, value]) => [key, convert(value)]));
export const encoded = (values) => mapValues(values, (text) => Buffer.from(String(text)).toString('base64'));
export const decoded = (data) => mapValues(data, (text) => Buffer.from(text, 'base64').toString());
export const replace = (values) => ({ kind: 'replace', data: encoded(values) });
export const merge = (values, unset = []) => ({ kind: 'merge', set: encoded(values), unset, mustExist: false });
export const DELETE = { kind: 'delete' };

/** A blank token. With `objects`, it has room for that many and no more. */
export const tokenOf = (serial, objects) =>
  new FakeToken({ serial, ...(objects && { capacity: { objects }, limits: { objects, bytes: Infinity } }) });

/** Tokens with the serial numbers A, B, C and so on. */
export const tokensOf = (count, objects) =>
  Array.from({ length: count }, (_, at) => tokenOf('ABCDEFGHIJ'[at], objects));

/** Nodes, their agents and tokens, and the state Secret, in simulated time. */
export class Cluster {
  memory = { revision: 0 };
  secrets = new PinSecrets();
  checkpoints = fakeCheckpoints();
  /** The node of each token that is plugged in. */
  places = new Map();
  counts = {};
  /** Errors that are no Fault: bugs. */
  bugs = [];
  /** When a token or the memory last changed, or a slow message arrives. */
  #busyUntil = 0;
  upkeepMs = 600;
  /** Told of each call to a token that has ended. */
  onCall = () => undefined;

  constructor({
    seed = 1,
    nodes = 3,
    history: depth = 2,
    scheduler = new Scheduler(seed),
    encrypts = false,
    startsOn = 'token',
  } = {}) {
    Object.assign(this, { encrypts, startsOn });
    this.scheduler = scheduler;
    this.history = depth;
    this.network = new Network(this);
    this.nodes = Array.from({ length: nodes }, (_, at) => ({
      name: `node-${at}`,
      skew: 0,
      side: 0,
      disk: new FakeDisk(),
    }));
    for (const node of this.nodes) this.start(node);
  }

  /** A pool of these tokens, each on a node of its own. They join in order, so the first is the primary. */
  static async of(tokens, options) {
    const cluster = new Cluster({ nodes: Math.max(3, tokens.length), ...options });
    for (const [at, token] of tokens.entries()) {
      await cluster.plugIn(token, at % cluster.nodes.length);
      if (!cluster.memory.roster) await cluster.pass(ADOPTION_DELAY_MS);
    }
    return cluster;
  }

  count(what, more = 1) {
    this.counts[what] = (this.counts[what] ?? 0) + more;
  }

  busyFor(ms) {
    this.#busyUntil = Math.max(this.#busyUntil, this.scheduler.now + ms);
  }

  noteFailure(error) {
    if (!(error instanceof Fault) || error.reason === 'Internal') this.bugs.push(error.cause ?? error);
  }

  observe(token, name, input, outcome) {
    if (input.record) this.onPut?.(input.record.head);
    outcome.then(
      () => this.onCall(token, name, input),
      (error) => (this.noteFailure(error), this.onCall(token, name, input, error)),
    );
    return outcome;
  }

  /** An agent's request to the API server, up to the moment that it takes effect. */
  async request(agent) {
    const { scheduler } = this;
    await scheduler.sleep(scheduler.between(1, 20));
    if (!agent.alive) return NEVER();
    if (scheduler.chance(this.network.weather.loss)) throw new Fault('KubernetesFailed', 'the API server is away');
    this.busyFor(0);
  }

  /** The state Secret is compare-and-set, and other agents learn of a change a little later. */
  async remember(writer, from, next, to) {
    await this.request(writer);
    if (this.memory.revision !== from) return;
    this.setMemory({ ...next, revision: to });
    writer.remembered = this.memory;
  }

  setMemory(memory) {
    const { scheduler } = this;
    this.memory = memory;
    this.busyFor(0);
    for (const { agent } of this.nodes) {
      const lag = scheduler.between(1, 20 + this.network.weather.staleMs);
      if (agent) scheduler.after(lag, () => (agent.remembered = this.memory));
    }
  }

  start(node) {
    node.agent = new Agent(this, node);
    for (const [token, place] of this.places) if (place === node) node.agent.mount(token);
  }

  crash(node) {
    node.agent?.crash();
    node.agent = undefined;
  }

  plug(token, node) {
    this.places.set(token, node);
    node.agent?.mount(token);
  }

  unplug(token) {
    this.places.get(token)?.agent?.unmount(token);
    this.places.delete(token);
  }

  tokensOn(node, tokens) {
    return tokens.filter((token) => this.places.get(token) === node).length;
  }

  mountOf(token) {
    return this.places.get(token)?.agent?.mounts.get(token);
  }

  /** Where the hooks would send a call: to the primary's agent, as `asked` sees the pool. */
  primary(asked = this.nodes.find(({ agent }) => agent)?.agent) {
    const name = asked?.coordinator.view().members[0]?.node;
    return this.nodes.find((node) => node.name === name)?.agent ?? asked;
  }

  /** Resolves once nothing has been written for longer than any loop or link takes to react. */
  async quiet(ms = 2500) {
    const since = this.scheduler.now;
    const left = () => Math.max(since, this.#busyUntil) + ms - this.scheduler.now;
    while (left() > 0) await this.scheduler.sleep(left());
  }

  // The rest is for scenarios. Each moves time on until its work is done.

  async run(work) {
    try {
      return await this.scheduler.run(work);
    } finally {
      // oxlint-disable-next-line no-unsafe-finally -- a bug explains whatever else went wrong
      if (this.bugs.length > 0) throw this.bugs[0];
    }
  }

  settle() {
    return this.run(this.quiet());
  }

  until(condition) {
    const wait = async () => {
      while (!condition()) await this.scheduler.sleep(1);
    };
    return this.run(wait());
  }

  plugIn(token, at) {
    this.plug(token, this.nodes[at]);
    return this.settle();
  }

  pull(...tokens) {
    for (const token of tokens) this.unplug(token);
    return this.settle();
  }

  async pass(ms) {
    await this.settle();
    this.scheduler.skipped += ms;
    await this.settle();
  }

  passDays(days) {
    return this.pass(days * DAY_MS);
  }

  /** Puts each list of nodes on a side of its own, and waits until they have noticed. */
  partition(...sides) {
    for (const [at, node] of this.nodes.entries()) node.side = sides.findIndex((side) => side.includes(at));
    return this.settle();
  }

  agent(at) {
    return this.nodes[at].agent;
  }

  view() {
    return this.primary().coordinator.view();
  }

  members() {
    return this.view().roster.members.map(({ serial }) => serial);
  }

  storeOf(token) {
    return this.mountOf(token).tokenReplica.store;
  }

  write(path, change, { ifVersion, agent = this.primary() } = {}) {
    return this.run(agent.coordinator.primary.write({ path, change, ifVersion }));
  }

  read(path, agent = this.primary()) {
    return this.run(read(agent.quorum(), path));
  }

  async values(path, agent) {
    return decoded((await this.read(path, agent)).record.data);
  }

  list(agent = this.primary()) {
    return this.run(list(agent.quorum()));
  }

  /** Such as "3 current". */
  async revisions(path, agent = this.primary()) {
    return (await this.run(history(agent.quorum(), path))).revisions.map((each) => `${each.revision} ${each.state}`);
  }

  forget(serial, force = true) {
    return this.run(this.primary().coordinator.forget(serial, force));
  }

  async use(serial) {
    await this.run(this.primary().coordinator.use(serial));
    await this.settle();
  }

  add(serial) {
    return this.run(this.primary().coordinator.add(serial));
  }

  /** Writes to an unplugged token as direct mode does, on a machine whose clock is off by `skew`. */
  async writeDirectly(token, path, change, skew = 0) {
    const world = worldOf(this.scheduler, { skew });
    const pins = () => ({ current: token.pin });
    const own = await tokenOn(token, { world, history: this.history, pins, ledger: memoryLedger() });
    await this.run(own.tend(true));
    const { membership, store, calls } = own.opened.tokenReplica;
    const members = [{ node: '', state: { serial: token.serial }, membership, heads: store.heads, calls }];
    const quorum = { members, need: 1, roster: undefined, world };
    return commit({ quorum, epoch: membership.epoch, direct: true }, { path, change });
  }
}
