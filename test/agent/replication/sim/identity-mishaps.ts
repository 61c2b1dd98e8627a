import { ADOPTION_DELAY_MS, STARTUP_WAIT_MS } from '../../../../agent/replication/pool-choice.ts';
import { Cluster, replace, tokenOf } from './cluster.ts';
import { FOREIGN } from './witness.ts';

/** Tokens of other pools, forks and copies, and a state Secret that is lost or goes back. */
export class IdentityMishaps {
  /** Tokens that the pool must leave alone, each as it was when it arrived. */
  foreign = [];
  copy;
  /** While this is set, nothing is crashed, unplugged or cut off. Each mishap says why it needs that. */
  holding = false;
  #schedule;
  #snapshots = [];

  constructor(schedule) {
    this.#schedule = schedule;
  }

  /** Plugs in the token of another pool, or moves it. Its versions are higher than ours, if it has any. */
  async stranger() {
    const { cluster, dice, pins } = this.#schedule;
    // A cluster with no pool yet takes on the first that it finds.
    if (!cluster.memory.roster) return;
    if (!this.strange) {
      const token = (this.strange = pins.watch(tokenOf('X')));
      await this.#elsewhere(token, { revision: 0 }, async (agent) => {
        while (!token.identities) await dice.sleep(50);
        await this.#scribble(agent);
      });
      this.#schedule.count('foreign tokens');
    }
    if (!this.foreign.some(({ token }) => token === this.strange)) return;
    if (cluster.places.has(this.strange) && dice.chance(0.5)) cluster.unplug(this.strange);
    else this.#schedule.plug(this.strange);
  }

  /** Takes an unplugged member to another cluster, and forces the others out there. */
  async fork(token, { id, roster }) {
    const others = roster.members.filter((member) => member.id !== id);
    await this.#elsewhere(token, { revision: 1, roster }, async (agent) => {
      while (agent.coordinator.view().members.length === 0) await this.#schedule.dice.sleep(50);
      for (const member of others)
        if (agent.coordinator.view().missing.some((each) => each.id === member.id))
          await agent.coordinator.forget(member.id, true);
      await this.#scribble(agent);
    });
    this.#schedule.count('forks');
  }

  /** Copies a token, and plugs the copy in once it is out of date. It can be found out only if it meets the original. */
  async clone() {
    const { cluster, dice, tokens, count, trace } = this.#schedule;
    const original = dice.pick(tokens);
    const id = cluster.mountOf(original)?.opened?.tokenReplica.membership.id;
    if (this.copy || !id) return;
    const copy = (this.copy = original.copy());
    delete copy.verify;
    await dice.sleep(dice.between(0, 3000));
    const node = dice.pick(cluster.nodes);
    const { state, pulled } = cluster.mountOf(original) ?? {};
    const { members = [], joining = [] } = node.agent?.coordinator.view() ?? {};
    const meets = [...members, ...joining].some((seen) => seen.state.instance === state?.().instance);
    if (!meets || pulled || !this.#hold()) return void (this.copy = undefined);
    trace?.('plug a copy of', original.serial, node.name);
    cluster.plug(copy, node);
    const { identities } = copy;
    const mount = cluster.mountOf(copy);
    const isJudged = () => mount.state?.().membership || (mount.state?.().duplicateOf && !mount.busy);
    while (!mount.own?.fault?.reason.startsWith('Pin') && !isJudged()) await dice.sleep(100);
    if (mount.opened) count('copies found out');
    else cluster.unplug(copy);
    if (copy.identities !== identities) this.#schedule.witness.violate('identity given away', 'to a copy');
    this.holding = false;
    // From now on it is known for what it is, wherever it is plugged in.
    if (mount.opened && dice.chance(0.5)) this.#schedule.unplug(copy);
  }

  /** The state Secret is deleted, or goes back with etcd. One agent with an open token must live to put it right. */
  async loseState() {
    const { cluster, dice, count, trace } = this.#schedule;
    const { memory, secrets } = cluster;
    const earlier = dice.chance(0.5) && dice.pick(this.#snapshots);
    this.#snapshots.push({ memory, state: secrets.state });
    const remembers = ({ agent }) =>
      agent?.remembered === memory &&
      [...agent.mounts.values()].some(({ state, pulled }) => !pulled && state?.().instance);
    // A node that has not yet heard of the very first pool could start a second one.
    const isNews = cluster.nodes.some(({ agent }) => agent?.remembered.revision === 0 && memory.revision === 1);
    if (!memory.roster || isNews || !cluster.nodes.some(remembers) || !this.#hold()) return;
    trace?.('state Secret', JSON.stringify(earlier?.memory ?? 'deleted'));
    count(earlier ? 'state Secrets that went back' : 'state Secrets deleted');
    cluster.setMemory(earlier ? earlier.memory : { revision: 0 });
    secrets.goBack(earlier ? earlier.state : undefined);
    for (let waited = 0; cluster.memory.revision < memory.revision && waited < 100; waited++) await dice.sleep(100);
    this.holding = false;
  }

  /** Everything stops, the state Secret is lost, and nodes and tokens come back one by one, a foreign token first. */
  async coldStart(read) {
    const { cluster, dice, tokens, witness, count, trace } = this.#schedule;
    const strays = this.foreign.map(({ token }) => token).filter(() => dice.chance(0.8));
    const members = cluster.members();
    const ours = tokens.filter(({ serial }) => members.includes(serial));
    for (const node of cluster.nodes) cluster.crash(node);
    cluster.places.clear();
    cluster.setMemory({ revision: 0 });
    cluster.secrets.goBack();
    // So late that the foreign pool is served meanwhile, as it would be in a cluster of its own.
    const late = dice.chance(0.3);
    trace?.('cold start', late ? 'with our tokens late' : '');
    count('cold starts');
    for (const token of strays) this.#schedule.plug(token);
    if (!late) for (const token of ours) this.#schedule.plug(token);
    for (const node of cluster.nodes.toSorted((a, b) => cluster.tokensOn(b, strays) - cluster.tokensOn(a, strays))) {
      cluster.start(node);
      await this.#pass(dice.between(0, STARTUP_WAIT_MS / 10));
      if (!late) await read();
    }
    if (late) await this.#pass(ADOPTION_DELAY_MS);
    if (late && cluster.memory.roster) count('foreign pools taken on for a while');
    for (const token of ours) this.#schedule.plug(token);
    await this.#pass(ADOPTION_DELAY_MS);
    await read();
    if (cluster.view().ambiguous) {
      count('choices by a person');
      if (strays.length === 0) witness.violate('no recovery', 'one pool is ambiguous');
      await cluster.primary().coordinator.use(dice.pick(ours).serial);
    }
    for (const token of tokens) this.#schedule.plug(token);
    await cluster.quiet(1000);
  }

  judge() {
    const { tokens, witness } = this.#schedule;
    for (const { token, labels, identities } of this.foreign) {
      if (`${token.labels()}` !== labels) witness.violate('foreign token changed', token.serial);
      if (token.identities !== identities) witness.violate('identity given away', `to ${token.serial}`);
    }
    const [theirs] = this.strange?.identities ?? [];
    const taker = tokens.find(({ identities }) => identities?.includes(theirs));
    if (taker) witness.violate('identity given away', `by another pool to ${taker.serial}`);
  }

  #hold() {
    const { cluster, isGivingUp } = this.#schedule;
    if (this.holding || isGivingUp || cluster.nodes.some(({ side }) => side !== 0)) return false;
    return (this.holding = true);
  }

  async #pass(ms) {
    const { cluster, dice } = this.#schedule;
    await dice.sleep(cluster.upkeepMs + 300);
    dice.skipped += ms;
    await dice.sleep(cluster.upkeepMs + 100);
  }

  async #elsewhere(token, memory, work) {
    const cluster = new Cluster({ nodes: 1, scheduler: this.#schedule.dice });
    cluster.upkeepMs = 60;
    cluster.secrets.pins = { current: token.pin };
    cluster.agent(0).remembered = cluster.memory = memory;
    cluster.plug(token, cluster.nodes[0]);
    await work(cluster.agent(0));
    cluster.crash(cluster.nodes[0]);
    this.foreign.push({ token, labels: `${token.labels()}`, identities: token.identities, pin: token.pin });
  }

  async #scribble({ coordinator }) {
    const { dice, paths } = this.#schedule;
    for (let left = dice.pick([0, 4, 4]); left > 0; left--) {
      const change = replace({ by: FOREIGN, left });
      await coordinator.primary.write({ path: paths[0], change }).catch((error) => {
        if (error.reason !== 'NoRoom') throw error;
      });
    }
  }
}
