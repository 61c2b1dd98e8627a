import { Fault } from '../../../../api/fault.ts';
import { callsTo } from '../../../../platform/pool/link.ts';
import { NEVER } from './agent.ts';

/** How long a link goes on believing a silent peer. */
const SILENCE_MS = 1500;
const LATEST_MS = 4000;

/** The chance that a message is lost or slow, how far streams lag, and the chance of loss for single kinds of call. */
export const CALM = { loss: 0, delay: 0, staleMs: 0, lossOf: {} };

/** What lies between agents: calls that are late or lost, and streams that lag or fall silent. */
export class Network {
  weather = CALM;
  /** Says which requests to lose, besides. */
  drops = () => false;
  #cluster;
  #scheduler;

  constructor(cluster) {
    this.#cluster = cluster;
    this.#scheduler = cluster.scheduler;
  }

  tokenDelay() {
    return this.#delay(20);
  }

  /** Each peer's tokens, as far as its stream has got. */
  replicasSeenBy(agent) {
    const { now } = this.#scheduler;
    return this.#cluster.nodes.flatMap((node) => {
      if (node === agent.node) return [];
      const link = this.#link(agent, node);
      if (node.agent && node.side === agent.node.side) {
        if (link.peer !== node.agent) Object.assign(link, { peer: node.agent, next: 0 });
        const lag = 1 + link.slowness * this.weather.staleMs;
        const from = link.next;
        while (link.peer.stream[link.next]?.at <= now - lag) link.next++;
        if (link.next > from) link.replicas = this.#remote(agent, link.peer, link.peer.stream[link.next - 1]);
        link.heardAt = now;
      }
      return now - link.heardAt > SILENCE_MS ? [] : link.replicas;
    });
  }

  /** Whether a peer has not been heard, or is opening a token. */
  awaitedBy(agent) {
    this.replicasSeenBy(agent);
    return [...agent.links.values()].some(
      ({ peer, next, heardAt }) => !next || peer.stream[next - 1].opening || this.#scheduler.now - heardAt > SILENCE_MS,
    );
  }

  #link(agent, node) {
    if (!agent.links.has(node))
      agent.links.set(node, { replicas: [], heardAt: 0, slowness: this.#scheduler.random() ** 2 });
    return agent.links.get(node);
  }

  #remote(from, to, { replicas }) {
    return replicas.map((replica) => {
      const calls = callsTo(replica.state, (name, input) => this.#call(from, to, name, input));
      return Object.assign({}, replica, { calls });
    });
  }

  #delay(usual) {
    const ms = this.#scheduler.between(1, this.#scheduler.chance(this.weather.delay) ? 3000 : usual);
    if (ms > usual) this.#cluster.busyFor(ms);
    return ms;
  }

  #call(from, to, name, input) {
    const scheduler = this.#scheduler;
    if (!from.alive) return NEVER();
    const loss = this.weather.lossOf[name] ?? this.weather.loss;
    return new Promise((resolve, reject) => {
      const giveUp = () =>
        scheduler.after(scheduler.between(1, 600), () => {
          if (from.alive) reject(new Fault('AgentUnreachable', `the agent on node ${to.node.name} did not answer`));
        });
      const isLost = (what) => {
        const cut = !to.alive || from.node.side !== to.node.side;
        const lost = cut || scheduler.chance(loss) || (what === 'requests' && this.drops(name, input, to.node));
        if (lost) this.#cluster.count(`lost ${what}`);
        if (lost) giveUp();
        return lost;
      };
      const reply = (settle) => (outcome) => {
        to.onCrash.delete(giveUp);
        if (!isLost('replies')) scheduler.after(this.#delay(5), () => from.alive && settle(outcome));
      };
      // A request can arrive long after its sender has given up on it.
      const late = scheduler.chance(loss / 2);
      if (late) giveUp();
      if (late) this.#cluster.busyFor(LATEST_MS);
      scheduler.after(late ? scheduler.between(600, LATEST_MS) : this.#delay(5), () => {
        if (isLost('requests')) return;
        if (late) this.#cluster.count('requests that outlived their sender');
        to.onCrash.add(giveUp);
        (async () => to.callsFor(input)[name](input))().then(reply(resolve), reply(reject));
      });
    });
  }
}
