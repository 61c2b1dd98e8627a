import { Agent } from 'node:https';
import { isIPv6 } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect } from 'node:tls';
import { codeOf, Fault, FaultData, parseJson } from '../../api/fault.ts';
import type { Head } from '../../api/record.ts';
import {
  type AgentState,
  CALL_ROUTE,
  type CallName,
  CALLS,
  type In,
  type Out,
  KNOWS_FORMAT,
  PING_MS,
  type TokenCall,
  type TokenState,
  WATCH_ROUTE,
  WatchLine,
} from '../../api/wire/agent.ts';
import { exchange, type Exchange, linesOf, networkCause, send } from '../http/client.ts';
import { delayAfter } from '../jobs/backoff.ts';
import { pause } from '../schedule.ts';
import type { Replica } from './view.ts';

const SILENCE_MS = 4 * PING_MS;
/** A write of a megabyte to a smart card takes minutes. A dead agent is noticed by its stream, not by this. */
const CALL_TIMEOUT_MS = 600_000;

export interface Endpoint {
  node: string;
  host: string;
  port: number;
  fingerprint: string;
}

/** Changed paths, or `everything` when tokens or agents have come or gone. */
export type Changed = string[] | 'everything';

/** Hands a socket to a request only after the certificate has matched, so no token is ever sent to an impostor. */
class PinnedAgent extends Agent {
  readonly #endpoint: Endpoint;

  constructor(endpoint: Endpoint) {
    super({ keepAlive: true, timeout: 60_000 });
    this.#endpoint = endpoint;
  }

  override createConnection(_options: unknown, done?: (error: Error | null, socket: Duplex) => void): undefined {
    const { host, port, fingerprint } = this.#endpoint;
    const socket = connect({ host, port, rejectUnauthorized: false, minVersion: 'TLSv1.3' }).setNoDelay();
    const refuse = (code: string): void => void socket.destroy(Object.assign(new Error(code), { code }));
    const failed = (error: Error): void => done?.(error, socket);
    const deadline = setTimeout(refuse, SILENCE_MS, 'ETIMEDOUT').unref();
    socket.once('error', failed).once('secureConnect', () => {
      clearTimeout(deadline);
      if (socket.getPeerCertificate().fingerprint256 !== fingerprint)
        return refuse('its certificate is not the reported one');
      done?.(null, socket.off('error', failed));
    });
    return undefined;
  }
}

/** The calls of a peer's token. They fail once it has been replugged, since it may have changed while it was away. */
export function callsTo(
  { instance }: TokenState,
  call: <N extends TokenCall>(name: N, input: In<N>) => Promise<Out<N>>,
): Replica['calls'] {
  const bound =
    <N extends TokenCall>(name: N) =>
    (input: In<N>): Promise<Out<N>> =>
      call(name, { ...input, instance });
  return {
    inspect: bound('inspect'),
    catalog: bound('catalog'),
    fetch: bound('fetch'),
    put: bound('put'),
    advance: bound('advance'),
    purge: bound('purge'),
    probe: bound('probe'),
    shareIdentities: bound('shareIdentities'),
  };
}

/** The connection to one agent: its calls, and a live copy of what it streams. */
export class Link {
  readonly endpoint: Endpoint;
  /** Present while the stream is open. */
  state: AgentState | undefined;
  failure = 'not connected yet';
  /** Resolves once the first attempt to connect has ended, either way. */
  readonly tried: Promise<void>;
  readonly #heads = new Map<string, Map<string, Head>>();
  readonly #agent: PinnedAgent;
  readonly #bearer: () => Promise<string>;
  readonly #onChange: (changed: Changed) => void;
  readonly #stop = new AbortController();

  constructor(endpoint: Endpoint, bearer: () => Promise<string>, onChange: (changed: Changed) => void) {
    this.endpoint = endpoint;
    this.#agent = new PinnedAgent(endpoint);
    this.#bearer = bearer;
    this.#onChange = onChange;
    this.tried = new Promise((resolve) => void this.#run(resolve));
  }

  close(): void {
    this.#stop.abort();
    this.#agent.destroy();
  }

  replicas(): Replica[] {
    return (this.state?.tokens ?? []).flatMap((state): Replica[] => {
      const heads = state.membership && this.#heads.get(state.membership.id);
      if (!state.membership || !heads) return [];
      const calls = callsTo(state, (name, input) => this.call(name, input));
      return [{ node: this.endpoint.node, state, membership: state.membership, heads, calls }];
    });
  }

  async call<N extends CallName>(name: N, input: In<N>): Promise<Out<N>> {
    const options = { ...(await this.#options()), method: 'POST', body: JSON.stringify(input) };
    const reply = await exchange(this.#url(`${CALL_ROUTE}/${name}`), options, CALL_TIMEOUT_MS).catch(
      (error: unknown) => {
        const cause = `the agent on node ${this.endpoint.node} did not answer (${networkCause(error)})`;
        if ((name !== 'write' && name !== 'restoreNewest') || codeOf(error) === 'ECONNREFUSED')
          throw new Fault('AgentUnreachable', cause);
        throw new Fault(
          'WriteUnconfirmed',
          `${cause}, so the write may or may not have happened; read the path to see`,
        );
      },
    );
    const what = `the answer of the agent on node ${this.endpoint.node}`;
    if (reply.status !== 200) throw Fault.of(parseJson(FaultData, reply.body, what));
    return parseJson(CALLS[name].output, reply.body, what);
  }

  #url(path: string): URL {
    const { host, port } = this.endpoint;
    return new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${port}${path}`);
  }

  async #options(): Promise<Exchange> {
    const headers = { authorization: `Bearer ${await this.#bearer()}`, 'content-type': 'application/json' };
    return { agent: this.#agent, headers };
  }

  async #run(tried: () => void): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; failures++) {
      const failure = await this.#follow(tried).catch((error: unknown) =>
        error instanceof Fault ? error.message : networkCause(error),
      );
      const changed = this.state !== undefined || failure !== this.failure;
      if (this.state) failures = 0;
      this.state = undefined;
      this.failure = failure;
      this.#heads.clear();
      // Ends the calls under way, so that nobody waits on a dead node.
      this.#agent.destroy();
      tried();
      if (changed && !signal.aborted) this.#onChange('everything');
      await pause(delayAfter(failures + 1, { firstMs: 50, longestMs: 1000 }), signal);
    }
  }

  /** Follows the stream, and resolves to why it ended. */
  async #follow(connected: () => void): Promise<string> {
    const silence = new AbortController();
    let lines = 0;
    // After a stall of this process, timers fire before waiting input is read. So the verdict waits for one more turn.
    const watchdog = setTimeout(() => {
      const before = lines;
      setImmediate(() => lines === before && silence.abort());
    }, SILENCE_MS).unref();
    try {
      const response = await send(this.#url(`${WATCH_ROUTE}?${KNOWS_FORMAT}`), {
        ...(await this.#options()),
        signal: silence.signal,
      });
      if (response.statusCode !== 200) return `it answered ${response.resume().statusCode}`;
      for await (const text of linesOf(response)) {
        if (this.#stop.signal.aborted) break;
        lines++;
        watchdog.refresh();
        this.#take(parseJson(WatchLine, text, 'its stream'));
        if (this.state) connected();
      }
      return 'it closed the connection';
    } finally {
      clearTimeout(watchdog);
    }
  }

  #take(line: WatchLine): void {
    if (line.type === 'state') {
      this.state = line.state;
      this.#onChange('everything');
    } else if (line.type === 'heads') {
      const heads = this.#heads.get(line.token) ?? new Map<string, Head>();
      this.#heads.set(line.token, heads);
      const gone = line.reset ? [...heads.keys()] : line.gone;
      for (const path of gone) heads.delete(path);
      for (const head of line.heads) heads.set(head.path, head);
      if (this.state) this.#onChange([...line.heads.map(({ path }) => path), ...gone]);
    }
  }
}
