import type { Writable } from 'node:stream';
import type { Head } from '../../api/record.ts';
import { type AgentState, PING_MS, type WatchLine } from '../../api/wire/agent.ts';

/** A subscriber that is this far behind is cut off. It starts afresh when it reconnects. */
const MAX_BACKLOG_BYTES = 64 * 1024 * 1024;
/** Usage changes with every write and decides nothing, so it is not sent each time. */
const USAGE_MS = 250;

export interface FeedSource {
  state(): AgentState;
  /** Each open token's newest versions, by its id. A token that was opened again has a new map. */
  heads(): Map<string, ReadonlyMap<string, Head>>;
}

const withoutUsage = (key: string, value: unknown): unknown => (key === 'usage' ? undefined : value);

/** Streams this agent's tokens, and each change to them, to the hooks and to its peers. */
export class Feed {
  readonly #source: FeedSource;
  readonly #subscribers = new Set<Writable>();
  readonly #older = new Set<Writable>();
  readonly #ping = setInterval(() => this.#send({ type: 'ping' }), PING_MS).unref();
  #announced = new Map<string, ReadonlyMap<string, Head>>();
  #sent = { whole: '', essentials: '', at: 0 };
  #usageTimer: NodeJS.Timeout | undefined;

  constructor(source: FeedSource) {
    this.#source = source;
  }

  /** Whether a subscriber is of a release that does not know format 2. */
  get hasOlderSubscriber(): boolean {
    return this.#older.size > 0;
  }

  subscribe(subscriber: Writable, isOlder = false): void {
    if (isOlder) this.#older.add(subscriber);
    this.flush();
    for (const [token, heads] of this.#announced) this.#send(snapshot(token, heads), [subscriber]);
    this.#send({ type: 'state', state: this.#source.state() }, [subscriber]);
    this.#subscribers.add(subscriber);
    subscriber.on('close', () => {
      this.#subscribers.delete(subscriber);
      if (this.#older.delete(subscriber)) this.flush();
    });
  }

  changed(token: string, paths: string[]): void {
    const known = this.#announced.get(token);
    if (!known || paths.length === 0) return;
    const heads = paths.flatMap((path) => known.get(path) ?? []);
    this.#send({ type: 'heads', token, reset: false, heads, gone: paths.filter((path) => !known.has(path)) });
  }

  /** Sends the state if it has changed, and says whether anything but usage had. */
  flush(): boolean {
    const current = this.#source.heads();
    for (const [token, heads] of current) if (this.#announced.get(token) !== heads) this.#send(snapshot(token, heads));
    this.#announced = current;
    const state = this.#source.state();
    const whole = JSON.stringify(state);
    if (whole === this.#sent.whole) return false;
    const essentials = JSON.stringify(state, withoutUsage);
    const isNews = essentials !== this.#sent.essentials;
    if (!isNews && Date.now() - this.#sent.at < USAGE_MS) {
      this.#usageTimer ??= setTimeout(() => {
        this.#usageTimer = undefined;
        this.#sent.at = 0;
        this.flush();
      }, USAGE_MS).unref();
      return false;
    }
    this.#sent = { whole, essentials, at: Date.now() };
    this.#send({ type: 'state', state });
    return isNews;
  }

  close(): void {
    clearInterval(this.#ping);
    clearTimeout(this.#usageTimer);
    for (const subscriber of this.#subscribers) subscriber.destroy();
  }

  #send(line: WatchLine, to: Iterable<Writable> = this.#subscribers): void {
    const text = `${JSON.stringify(line)}\n`;
    for (const subscriber of to) {
      if (subscriber.writableLength > MAX_BACKLOG_BYTES) subscriber.destroy();
      else subscriber.write(text);
    }
  }
}

const snapshot = (token: string, heads: ReadonlyMap<string, Head>): WatchLine => ({
  type: 'heads',
  token,
  reset: true,
  heads: [...heads.values()],
  gone: [],
});
