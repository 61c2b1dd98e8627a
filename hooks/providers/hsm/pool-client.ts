import { Fault, isFault } from '../../../api/fault.ts';
import type { Pod } from '../../../api/kube/object.ts';
import { daemonSetName, keyOf, type ObjectName, poolAudience } from '../../../api/names.ts';
import type { AgentState, In, Out, PoolCall, TokenState } from '../../../api/wire/agent.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { Fleet } from '../../../platform/pool/fleet.ts';
import type { Changed, Link } from '../../../platform/pool/link.ts';
import { claimsIn, idOf, noQuorum, type PoolView, type Replica, viewOf } from '../../../platform/pool/view.ts';
import { PoolConcurrencyLimiter } from './limiter.ts';
import { type WriteCall, WriteQueue } from './write-queue.ts';

const TOKEN_SECONDS = 3600;
/** During an upgrade, only some of a pool's agents may have these. */
const RESTORE_CALLS: PoolCall[] = ['backupKey', 'restoreNewest', 'restoreEarlier'];

/** A pool as its agents' streams show it now. */
export interface PoolState {
  view: PoolView;
  /** Every token that an agent knows of, open or not. */
  tokens: { node: string; state: TokenState }[];
  /** The nodes whose agents answer. */
  answering: string[];
  /** By node, why its agent does not answer. */
  silent: Map<string, string>;
  oldPin?: AgentState['oldPin'];
  /** Something that follows an agent does not know format 2. */
  hasOlderCaller?: boolean;
  /** Why nothing can be read, if so. */
  outage: Fault | undefined;
}

/** Agents send a duplicate's fault under a reason that every release knows. */
const withOwnReason = (token: TokenState): TokenState =>
  token.duplicateOf && token.fault ? { ...token, fault: { ...token.fault, reason: 'Duplicate' } } : token;

/** The pools whose tokens are plugged in and not in use, each with the command that chooses it. */
function choicesIn({ foreign }: PoolView): string {
  const choices = claimsIn(foreign).map(({ roster, tokens }) => {
    const names = tokens.map(({ state, node }) => `${state.serial} on ${node}`).join(', ');
    const [id] = tokens.map(idOf).toSorted();
    return `\`kubectl hsm pool use ${id}\` for the pool of ${names} (${tokens.length} of its ${roster.members.length} tokens)`;
  });
  return choices.join(', or ') || '`kubectl hsm pool use ID`, once a token of that pool is plugged in';
}

function outageOf(device: ObjectName, links: Link[], { view, tokens }: Omit<PoolState, 'outage'>): Fault | undefined {
  if (view.members.length > 0) return undefined;
  const look = `see the Pods of DaemonSet ${device.namespace}/${daemonSetName(device.name)}`;
  if (links.length === 0) return new Fault('NoAgent', `no agent of HSMDevice ${keyOf(device)} is running; ${look}`);
  if (view.ambiguous) {
    const problem = `tokens of more than one pool have claimed HSMDevice ${keyOf(device)}, so none is read`;
    return new Fault('PoolAmbiguous', `${problem}; choose with ${choicesIn(view)}`);
  }
  const cause =
    tokens.find(({ state }) => state.fault)?.state.fault ?? links.find(({ state }) => state?.fault)?.state?.fault;
  if (cause && cause.reason !== 'NoToken') return Fault.of(cause);
  const silent = links.find(({ state }) => !state);
  if (silent)
    return new Fault('AgentUnreachable', `the agent on node ${silent.endpoint.node} does not answer; ${look}`);
  if (view.roster && view.foreign.length > 0)
    return new Fault('NoToken', `${noQuorum(view).message}; or change pools, with ${choicesIn(view)}`);
  if (view.roster) return noQuorum(view);
  if (view.foreign.length + view.joining.length > 0)
    return new Fault('NoToken', `HSMDevice ${keyOf(device)} has no pool yet, and waits up to a minute for more tokens`);
  return cause
    ? Fault.of(cause)
    : new Fault(
        'NoToken',
        `no token of HSMDevice ${keyOf(device)} is plugged in; plug one in, or check spec.discovery`,
      );
}

/** The hooks' client of one pool's agents. */
export class PoolClient {
  readonly limiter = new PoolConcurrencyLimiter();
  readonly writes = new WriteQueue((work, name) => this.#onPrimary(work, name));
  readonly #device: ObjectName;
  readonly #fleet: Fleet;
  #state: PoolState | undefined;
  #bearer: { token: Promise<string>; renewAt: number } | undefined;
  readonly #rescanTold = new WeakMap<Link, number>();

  constructor(kube: Kube, account: ObjectName, device: ObjectName, onChange: (changed: Changed) => void) {
    this.#device = device;
    const bearer = (): Promise<string> => {
      if (!this.#bearer || Date.now() > this.#bearer.renewAt) {
        const token = kube.tokenFor(account, { audiences: [poolAudience(device)], expirationSeconds: TOKEN_SECONDS });
        this.#bearer = { token, renewAt: Date.now() + TOKEN_SECONDS * 750 };
        token.catch(() => (this.#bearer = undefined));
      }
      return this.#bearer.token;
    };
    this.#fleet = new Fleet(bearer, (changed) => {
      if (changed === 'everything') this.#state = undefined;
      for (const link of this.#fleet.links) if (!link.state) this.#rescanTold.delete(link);
      onChange(changed);
    });
  }

  get state(): PoolState {
    if (this.#state) return this.#state;
    const { links } = this.#fleet;
    const [remembered] = links
      .flatMap(({ state }) => state?.remembered ?? [])
      .toSorted((a, b) => b.revision - a.revision);
    const seen = {
      view: viewOf(this.#fleet.replicas(), remembered),
      tokens: links.flatMap(({ endpoint: { node }, state }) =>
        (state?.tokens ?? []).map((token) => ({ node, state: withOwnReason(token) })),
      ),
      answering: links.filter(({ state }) => state).map(({ endpoint }) => endpoint.node),
      oldPin: links.find(({ state }) => state?.oldPin)?.state?.oldPin,
      hasOlderCaller: links.some(({ state }) => state?.hasOlderCaller),
      silent: new Map(links.filter(({ state }) => !state).map(({ endpoint, failure }) => [endpoint.node, failure])),
    };
    return (this.#state = { ...seen, outage: outageOf(this.#device, links, seen) });
  }

  follow(pods: Pod[]): void {
    this.#fleet.follow(pods);
  }

  /** Resolves once each agent has been tried. Before that, an agent with no stream may only be connecting. */
  async settled(): Promise<void> {
    await Promise.all(this.#fleet.links.map(({ tried }) => tried));
  }

  call<N extends Exclude<PoolCall, WriteCall>>(name: N, input: In<N>): Promise<Out<N>> {
    return this.#onPrimary((link) => link.call(name, input), name);
  }

  /** Asks the primary's agent, and the other members' agents if the call failed before it could have any effect. */
  async #onPrimary<T>(work: (link: Link) => Promise<T>, name: PoolCall): Promise<T> {
    const { view, outage } = this.state;
    const live = this.#fleet.links.filter(({ state }) => state);
    const hosts = view.members.flatMap((member) =>
      live.filter((link) => link.replicas().some((own) => idOf(own) === idOf(member))),
    );
    // With no member present, there is still a roster to forget tokens from, or a pool to choose.
    const links = new Set(hosts.length === 0 && ['forgetMember', 'usePool'].includes(name) ? live : hosts);
    let failure: unknown;
    for (const link of links) {
      try {
        return await work(link);
      } catch (error) {
        const isUnknownCall = isFault(error, 'NotFound') && RESTORE_CALLS.includes(name);
        if (!isUnknownCall && !isFault(error, 'AgentUnreachable', 'NoQuorum', 'NoToken')) throw error;
        failure ??= error;
      }
    }
    throw failure ?? outage;
  }

  /** Asks every agent, even one that has no token. */
  callEach<N extends PoolCall>(name: N, input: In<N>): Promise<PromiseSettledResult<Out<N>>[]> {
    return Promise.allSettled(this.#fleet.links.map((link) => link.call(name, input)));
  }

  /** Asks the agent that has this token. Of two tokens with one serial number, it prefers the one that has a fault. */
  callAt<N extends PoolCall>(serial: string, name: N, input: In<N>): Promise<Out<N>> {
    const named = this.state.tokens.filter(({ state }) =>
      [state.serial, state.devicePath, state.duplicateOf].includes(serial),
    );
    const token = named.find(({ state }) => state.fault) ?? named[0];
    const link = this.#fleet.links.find(({ endpoint, state }) => state && endpoint.node === token?.node);
    return (
      link?.call(name, input) ??
      Promise.reject(new Fault('NotFound', `no token has the serial number "${serial}"; see \`kubectl hsm pool\``))
    );
  }

  /** Asks the agent of the node that a member is open on. */
  callOn<N extends PoolCall>({ node }: Replica, name: N, input: In<N>): Promise<Out<N>> {
    const link = this.#fleet.links.find(({ endpoint, state }) => state && endpoint.node === node);
    return (
      link?.call(name, input) ??
      Promise.reject(new Fault('AgentUnreachable', `the agent on node ${node} does not answer`))
    );
  }

  async rescanNow(): Promise<void> {
    if (this.state.outage) throw this.state.outage;
    await Promise.all(this.#fleet.links.filter(({ state }) => state).map((link) => link.call('rescanNow', {})));
  }

  rescanEvery(seconds: number): void {
    for (const link of this.#fleet.links) {
      if (!link.state || this.#rescanTold.get(link) === seconds) continue;
      this.#rescanTold.set(link, seconds);
      link.call('rescanEvery', { seconds }).catch(() => this.#rescanTold.delete(link));
    }
  }
}
