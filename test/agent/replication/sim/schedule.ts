import { STARTUP_WAIT_MS } from '../../../../agent/replication/pool-choice.ts';
import { list, read } from '../../../../agent/replication/reader.ts';
import { isFault } from '../../../../api/fault.ts';
import { log } from '../../../../platform/log.ts';
import { Cluster, DAY_MS, DELETE, merge, replace, tokenOf } from './cluster.ts';
import { IdentityMishaps } from './identity-mishaps.ts';
import { CALM } from './network.ts';
import { PinMishaps } from './pin-mishaps.ts';
import { StorageMishaps } from './storage-mishaps.ts';
import { Theft } from './theft.ts';
import { ABSENT, Witness } from './witness.ts';

/** Only merged into, each time with a new key, so that a lost update shows even under later writes. */
const TALLY = 'tally';
const MAX_TOKENS = 5;
const STORM_MS = 9000;
/** Losing puts leaves writes on a minority, and losing fetches keeps them there. */
const SELECTIVE_LOSSES = [
  {},
  {},
  { put: 0.15 },
  { put: 0.4, fetch: 0.4 },
  { put: 0.3, inspect: 0.2, fetch: 0.6 },
  { advance: 0.2, purge: 0.4 },
];

/** One seeded history of a pool: clients and mishaps at once, then calm, after which all must be well. */
class Schedule {
  tokens = [];
  /** Written once and perhaps deleted once, so that no later write hides what becomes of them. */
  #quietPaths = [];
  #made = 0;
  #markers = 0;
  #stormy = true;
  /** Tokens that stay unplugged while a person gives them up. */
  #pinned = new Set();
  /** A token that has left for another cluster. */
  #forked;
  /** When each tombstone first reached a token. */
  #deletedAt = new Map();

  constructor(seed, trace) {
    this.cluster = new Cluster({ seed, nodes: 2 + (seed % 4), history: seed % 3 });
    this.dice = this.cluster.scheduler;
    this.count = (what) => this.cluster.count(what);
    this.trace = trace && ((...words) => trace(this.dice.now, ...words));
    this.witness = new Witness(this.count);
    const { dice } = this;
    this.small = dice.chance(0.2);
    this.paths = ['a', 'b', 'c', 'd', 'e', 'f'].slice(0, this.small ? 6 : dice.between(1, 3));
    // Leaving some mishaps out of each schedule lets the others reach states that all of them together would not.
    this.mishaps = ['crash', 'partition', 'unplug', 'unplug', 'skew', 'newcomer', 'forget', 'forget'].filter(() =>
      dice.chance(0.65),
    );
    this.pins = new PinMishaps(this);
    this.identity = new IdentityMishaps(this);
    this.storage = new StorageMishaps(this, seed);
    this.theft = new Theft(this);
    this.intrusions = [
      () => this.identity.stranger(),
      () => this.storage.usesDisks || this.identity.clone(),
      () => this.identity.loseState(),
      () => this.pins.strike(),
    ].filter(() => dice.chance(0.35));
    // Each costs the pool a member for good, so a schedule has only one of them, and then forgets no token.
    if (this.storage.name !== 'format 1' && dice.chance(0.5)) {
      const losesDisk = this.storage.usesDisks && dice.chance(0.7);
      this.mishaps = this.mishaps.filter((mishap) => mishap !== 'forget');
      this.intrusions.push(() => (losesDisk ? this.storage.loseDisk() : this.theft.strike()));
    }
    // A put that fails, or whose agent crashes, may still have been stored.
    this.cluster.onPut = ({ id, deleted }) => {
      if (deleted && !this.#deletedAt.has(id)) this.#deletedAt.set(id, dice.elapsed);
    };
    this.cluster.onCall = (token, name, input, error) => this.#observe(token, name, input, error);
  }

  async run() {
    const { cluster, dice } = this;
    const size = dice.pick([1, 2, 2, 3, 3, 3, 3, 4, 5, 5]);
    this.count(`pools of ${size}`);
    for (let each = 0; each < size; each++) this.newcomer();
    if (dice.chance(0.85)) await cluster.quiet(800);
    cluster.network.weather = {
      loss: dice.pick([0, 0, 0.02, 0.1]),
      lossOf: dice.pick(SELECTIVE_LOSSES),
      delay: dice.pick([0, 0, 0.01, 0.04]),
      staleMs: dice.pick([0, 300, 3000]),
    };
    dice.after(STORM_MS, () => (this.#stormy = false));
    const operations = [];
    for (let each = 0; each < 2; each++) operations.push(this.#quietPath(`quiet/${each}`));
    await Promise.all([
      this.storage.change(STORM_MS, () => this.#stormy),
      dice.chance(0.35) && this.#during(1500, () => this.age()),
      ...this.intrusions.map((intrude) => this.#during(5000, () => operations.push(intrude()))),
      this.#during(900, () => operations.push(this.#write())),
      this.#during(700, () => operations.push(this.#read(dice.pick(this.#allPaths())))),
      this.#during(
        dice.pick([1500, 3000, 6000]),
        () => this.identity.holding || operations.push(this[dice.pick(this.mishaps)]?.()),
      ),
    ]);
    this.#heal();
    await Promise.all(operations);
    await this.#judge();
  }

  get isGivingUp() {
    return this.#pinned.size > 0;
  }

  crash() {
    const { cluster, dice } = this;
    const node = (dice.chance(0.5) && cluster.primary()?.node) || dice.pick(cluster.nodes);
    this.trace?.('crash', node.name);
    this.count('crashes');
    cluster.crash(node);
    dice.after(dice.between(10, 3000), () => node.agent ?? cluster.start(node));
  }

  partition() {
    const { cluster, dice } = this;
    for (const node of cluster.nodes) node.side = dice.between(0, 1);
    this.trace?.('partition', cluster.nodes.map(({ side }) => side).join(''));
    this.count('partitions');
    dice.after(dice.between(200, 5000), () => {
      for (const node of cluster.nodes) node.side = 0;
    });
  }

  unplug(token = this.dice.pick(this.tokens), awayMs = this.dice.between(100, 5000)) {
    const from = this.cluster.places.get(token);
    if (!from) return;
    this.trace?.('unplug', token.serial);
    this.cluster.unplug(token);
    this.dice.after(awayMs, () => {
      if (!this.#pinned.has(token) && this.plug(token) !== from) this.count('moves between nodes');
    });
  }

  skew() {
    this.dice.pick(this.cluster.nodes).skew += this.dice.between(-3 * DAY_MS, 3 * DAY_MS);
    this.count('clock jumps');
  }

  /** Makes every tombstone due. */
  age() {
    this.dice.skipped += 4 * DAY_MS;
  }

  newcomer() {
    if (this.#made === MAX_TOKENS) return;
    const token = tokenOf(
      `T${this.#made++}`,
      this.small ? this.dice.pick([8, 8, 9, 12]) + this.storage.extraObjects : undefined,
    );
    this.tokens.push(this.pins.watch(token));
    this.plug(token);
  }

  /** A person loses some tokens, and gives up those that the pool says are missing. They may turn up again. */
  async forget() {
    const { cluster, dice } = this;
    if (this.#pinned.size > 0) return;
    const lost = new Set(Array.from({ length: dice.between(1, 3) }, () => dice.pick(this.tokens)));
    if (lost.size === this.tokens.length) return;
    this.#pinned = lost;
    const [traveller] = lost;
    const { tokenReplica } = cluster.mountOf(traveller) ?? {};
    for (const token of lost) this.unplug(token);
    await dice.sleep(dice.between(1000, 2000));
    const forks = tokenReplica && this.#mayFork(tokenReplica.membership) && dice.chance(0.3);
    if (forks) {
      this.#forked = traveller;
      this.tokens = this.tokens.filter((token) => token !== traveller);
      await this.identity.fork(traveller, tokenReplica.membership);
    }
    if (!forks || dice.chance(0.5)) for (const { serial } of lost) await this.#forget(serial);
    if (forks) this.plug(traveller);
    await dice.sleep(cluster.network.weather.staleMs + dice.between(100, 3000));
    this.#pinned = new Set();
    for (const token of lost) this.plug(token);
  }

  /** A token that is a pool by itself can be written to anywhere, and is no fork. */
  #mayFork({ id, roster }) {
    const shares = (each) => each?.members.length > 1 && each.members.some((member) => member.id === id);
    return !this.#forked && !this.storage.usesDisks && shares(roster) && shares(this.cluster.memory.roster);
  }

  async #forget(serial) {
    const { cluster, witness } = this;
    const agent = this.#agent();
    if (!agent) return;
    const { quorate, members, missing } = agent.coordinator.view();
    if (!missing.some((member) => member.serial === serial)) return;
    const isLost = (member) => [...this.#pinned, this.#forked].some((token) => token?.serial === member.serial);
    // Forcing out a token that is at work elsewhere splits the pool, as the manual warns.
    if (!quorate && (members.length === 0 || !missing.every(isLost) || members.some(({ state }) => isLost(state))))
      return;
    if (!quorate) {
      const kept = members.map(({ state }) => state.serial);
      witness.giveUp(({ written }) => written.holders.some((holder) => kept.includes(holder)));
    }
    this.trace?.('forget', serial, quorate ? 'agreed' : 'forced', agent.node.name);
    const { error } = await this.on(agent, () => agent.coordinator.forget(serial, !quorate));
    this.trace?.('forgot', serial, error?.message, JSON.stringify(cluster.memory));
    if (!error) this.count(quorate ? 'forgets with a majority' : 'forced forgets');
    return error;
  }

  plug(token) {
    const { cluster, dice } = this;
    if (!cluster.places.has(token) && token !== this.theft.token) {
      // With another node's disk, it would be another member.
      if (!token.home || !this.storage.usesDisks) token.home = dice.pick(cluster.nodes);
      cluster.plug(token, token.home);
      this.trace?.('plug', token.serial, cluster.places.get(token).name);
    }
    return cluster.places.get(token);
  }

  async #during(mostMs, action) {
    const { dice } = this;
    while (this.#stormy) {
      action();
      // Bursts make operations overlap.
      await dice.sleep(dice.between(0, dice.chance(0.3) ? 30 : mostMs));
    }
  }

  #heal() {
    const { cluster } = this;
    this.trace?.('calm');
    cluster.network.weather = CALM;
    this.pins.repair();
    for (const node of cluster.nodes) {
      node.side = 0;
      if (!node.agent) cluster.start(node);
    }
  }

  /** Mostly the primary. Any other agent will do too, and then two of them compete. */
  #agent() {
    const { agent } = this.dice.pick(this.cluster.nodes);
    return agent && this.dice.chance(0.7) ? this.cluster.primary(agent) : agent;
  }

  on(agent, work) {
    return new Promise((resolve) => {
      agent.onCrash.add(() => resolve({ error: { reason: 'Crashed', message: 'the agent crashed' } }));
      work().then(
        (value) => resolve({ value }),
        (error) => (this.cluster.noteFailure(error), resolve({ error })),
      );
    });
  }

  #allPaths() {
    return [TALLY, ...this.paths, ...this.#quietPaths];
  }

  async #quietPath(path) {
    const { dice } = this;
    this.#quietPaths.push(path);
    await dice.sleep(dice.between(0, STORM_MS / 4));
    await this.#send({ path, marker: path, change: replace({ by: path }) });
    await dice.sleep(dice.between(0, STORM_MS / 2));
    if (dice.chance(0.75)) await this.#send({ path, marker: ABSENT, change: DELETE });
  }

  async #write() {
    const { dice, witness } = this;
    const marker = `w${++this.#markers}`;
    const path = dice.pick(this.paths);
    const kind = dice.pick(['replace', 'replace', 'delete', 'delete', 'tally', 'swap', 'swap', 'again']);
    if (kind === 'replace') return this.#send({ path, marker, change: replace({ by: marker }) });
    if (kind === 'delete') return this.#send({ path, marker: ABSENT, change: DELETE });
    if (kind === 'tally')
      return this.#send({ path: TALLY, marker, adds: marker, change: merge({ by: marker, [marker]: 1 }) });
    if (kind === 'again') {
      // A client sends a write again, which may then have nothing to change.
      const candidates = witness.writes.filter((write) => write.ifVersion === undefined);
      const doubtful = candidates.filter(({ state }) => state === 'doubtful');
      const earlier = dice.pick((doubtful.length > 0 ? doubtful : candidates).slice(-3));
      return earlier && this.#send(earlier);
    }
    const seen = await this.#read(path);
    if (seen === undefined) return;
    const swap = (by) => this.#send({ path, marker: by, ifVersion: seen, change: replace({ by }) });
    await Promise.all([swap(marker), dice.chance(0.6) && swap(`${marker}r`)]);
  }

  async #send({ path, marker, adds, change, ifVersion }, agent = this.#agent()) {
    if (!agent) return;
    const { witness } = this;
    const write = witness.begin({ path, marker, adds, change, ifVersion });
    this.trace?.('write', path, marker, ifVersion, agent.node.name);
    const { value, error } = await this.on(agent, () => agent.coordinator.primary.write({ path, change, ifVersion }));
    this.trace?.('wrote', path, marker, error?.reason ?? JSON.stringify(value));
    const givenUp = value && write.exposed && !write.exposed({ written: value });
    const doubtful = givenUp || ['WriteUnconfirmed', 'Crashed'].includes(error?.reason);
    witness.end(write, doubtful ? 'doubtful' : error ? 'refused' : 'acknowledged', value);
    this.count(error ? `writes that ended in ${error.reason}` : 'acknowledged writes');
    if (value && !value.changed) this.count('writes that changed nothing');
    if (value && ifVersion !== undefined) this.count('compare-and-sets won');
    if (doubtful && this.#stormy && this.dice.chance(0.2)) await this.#takeBack(path, marker);
    else if (value || doubtful) await this.#read(path, this.dice.pick(this.cluster.nodes).agent);
    return error;
  }

  /** The one token that got an unconfirmed write goes away, and the client writes the earlier value again. */
  async #takeBack(path, marker) {
    const { cluster, witness } = this;
    const earlier = witness.writes.findLast((write) => write.path === path && write.state === 'acknowledged');
    if (!earlier || earlier.marker === marker || earlier.adds || this.identity.holding) return;
    const versionOn = (token) => cluster.mountOf(token)?.tokenReplica?.store.heads.get(path)?.version;
    const ahead = this.tokens.filter((token) => versionOn(token) > earlier.written.version);
    if (ahead.length !== 1) return;
    this.unplug(ahead[0]);
    this.count('unconfirmed writes taken back');
    await this.#send({ ...earlier, ifVersion: undefined });
  }

  /** Resolves to the version seen, or to 0 for an absent path. */
  async #read(path, agent = this.#agent()) {
    if (!agent) return;
    const began = this.witness.moment();
    if (this.#stormy && this.dice.chance(0.15)) {
      const { value } = await this.on(agent, () => list(agent.quorum()));
      this.trace?.('listed', JSON.stringify(value), agent.node.name);
      if (!value?.quorate) return;
      for (const each of this.#allPaths()) if (!value.paths.includes(each)) this.witness.sawRead(each, began);
      return;
    }
    const { value, error } = await this.on(agent, () => read(agent.quorum(), path));
    this.trace?.('read', path, agent.node.name, error?.reason ?? JSON.stringify(value));
    if (error && !isFault(error, 'PathNotFound')) return;
    this.count(error ? 'absences' : value.quorate ? 'reads with a majority' : 'reads without a majority');
    this.witness.sawRead(path, began, value);
    // A full token cannot be given what a read shows.
    if (!this.small) this.witness.sawInOrder(path, began, value);
    return value?.record.head.version ?? 0;
  }

  #observe(token, name, input, error) {
    if (this.trace && !['inspect', 'catalog', 'fetch'].includes(name)) {
      const { record, roster, tombstones, token: _id, ...rest } = input;
      const heads = (record ? [record.head] : (tombstones ?? [])).map(
        (head) => `${head.path}@${head.version}e${head.epoch}${head.deleted ? ' deleted' : ''} ${head.id}`,
      );
      const members = roster ? `${roster.members.map(({ serial }) => serial)} ${roster.stamp}` : '';
      this.trace(' ', token.serial, name, ...heads, members, JSON.stringify(rest), error?.reason ?? '');
    }
    if (name === 'put' && error?.reason === 'Superseded') this.count('writes fenced off');
    if (name === 'put' && error?.reason === 'NoRoom') this.count('copies that did not fit');
    const now = this.dice.elapsed;
    if (error) return;
    if (token === this.identity.copy && ['put', 'advance', 'inspect'].includes(name))
      this.witness.violate('a copy counted as the member', name);
    if (name === 'purge') this.count('purges');
    // A small token purges as soon as it needs the room.
    for (const { id, path } of (!this.small && input.tombstones) || [])
      if (now - this.#deletedAt.get(id) < DAY_MS) this.witness.violate('history purged early', path);
    if (input.claim) this.count('promises');
    if (input.adopt && input.roster.forgotten.some(({ id }) => id === input.token)) this.count('returns after forget');
    if (input.adopt && this.witness.writes.length > 0) this.count('enrolments under load');
  }

  /** With every token plugged in and months gone by, the pool is whole, holds no tombstone, and works. */
  async #judge() {
    const { cluster, witness } = this;
    const paths = this.#allPaths();
    for (const token of this.tokens) this.plug(token);
    await cluster.quiet(1500);
    if (!cluster.memory.roster) await this.#wait(STARTUP_WAIT_MS);
    await this.theft.approveAll();
    await this.pins.openAll();
    await this.storage.settle();
    await this.theft.settle();
    if (witness.violations.length > 0 || this.theft.isRefused) return;
    // A member is gone for good, and the others cannot hold its secrets between them. Such a pool can only be read.
    let stuck = false;
    if (this.#forked && cluster.members().includes(this.#forked.serial)) {
      stuck = (await this.#forget(this.#forked.serial))?.reason === 'NoRoom';
      await cluster.quiet(1500);
      await this.storage.insist();
    }
    const tight = cluster.counts['copies that did not fit'];
    for (let round = 0; round === 0 || (round < 6 && this.#tombstones() > 0); round++) await this.#wait(90 * DAY_MS);
    const lacksKey = (token) => this.small && cluster.mountOf(token).syncError?.includes('no room for a key pair');
    const crowded = cluster.counts['copies that did not fit'] !== tight || this.tokens.some(lacksKey);
    if (crowded) this.count('pools that ended short of room');

    const members = cluster.members();
    const mounts = this.tokens.map((token) => cluster.mountOf(token));
    const roomy = mounts.filter(({ syncError }) => !syncError?.includes('is full'));
    const settled = roomy.filter(({ token }) => !crowded || members.includes(token.serial));
    const liveIds = ({ heads }) => paths.map((path) => (heads.get(path)?.deleted ? '' : (heads.get(path)?.id ?? '')));
    const states = settled.map(({ tokenReplica }) => `${liveIds(tokenReplica.store)}`);
    if (new Set(states).size > 1) witness.violate('no convergence', states.join(' | '));
    if (!crowded && members.length < mounts.length) witness.violate('no convergence', `only ${members} are members`);
    if (!crowded && this.#tombstones() > 0) witness.violate('no convergence', 'tombstones were never collected');

    this.storage.judge(paths);
    this.theft.judge();
    if (!this.theft.token && this.dice.chance(this.identity.foreign.length > 0 ? 0.4 : 0.05))
      await this.identity.coldStart(() => this.#read(paths[1]));
    this.identity.judge();
    this.pins.judge(this.identity.foreign);

    const live = [];
    for (const path of paths) {
      const version = await this.#read(path, cluster.primary());
      if (version === undefined) witness.violate('no recovery', `reading ${path}`);
      if (version > 0) live.push(path);
    }
    const send = (path, marker, change) => this.#send({ path, marker, change }, cluster.primary());
    const error = await send('last', 'last', replace({ by: 'last' }));
    if (error && !(this.small && /is full/.test(error.message))) witness.violate('no recovery', error.message);
    // The witness has no model of a deleted tally, so it is not told.
    const primary = cluster.primary();
    for (const path of live.filter((each) => each !== TALLY)) if (!(await send(path, ABSENT, DELETE))) return;
    const deleteTally = () => primary.coordinator.primary.write({ path: TALLY, change: DELETE });
    if (live.includes(TALLY) && !(await this.on(primary, deleteTally)).error) return;
    if (stuck) this.count('pools too full to do without a member');
    else if (live.length > 0) witness.violate('no recovery', 'nothing can be deleted');
  }

  #wait(ms) {
    this.dice.skipped += ms;
    return this.cluster.quiet(1500);
  }

  #tombstones() {
    return this.cluster.view().members.flatMap(({ heads }) => [...heads.values()].filter(({ deleted }) => deleted))
      .length;
  }
}

/** Runs one schedule. `trace` is told everything that happens. */
export async function simulate(seed, trace) {
  // Most of the faults thrown are expected, and their stacks would take a tenth of the time.
  const { stackTraceLimit } = Error;
  const { level } = log;
  if (!trace) [Error.stackTraceLimit, log.level] = [0, 'error'];
  const schedule = new Schedule(seed, trace);
  const { cluster, witness } = schedule;
  await cluster.scheduler.run(schedule.run(), 300_000).catch((error) => witness.violate('no convergence', error.stack));
  [Error.stackTraceLimit, log.level] = [stackTraceLimit, level];
  for (const bug of cluster.bugs) witness.violate('unexpected error', bug.stack);
  return { violations: witness.violations, counts: cluster.counts };
}

/** Runs the seeds from `first` to `last`, and adds up what they reached. It stops early once `enough` says so. */
export async function simulateAll(first, last, enough = () => false) {
  const [failures, counts] = [[], {}];
  for (let seed = first; seed <= last && !enough(failures); seed++) {
    const result = await simulate(seed);
    failures.push(...result.violations.map((violation) => Object.assign(violation, { seed })));
    for (const [what, count] of Object.entries(result.counts)) counts[what] = (counts[what] ?? 0) + count;
  }
  return { failures, counts };
}
