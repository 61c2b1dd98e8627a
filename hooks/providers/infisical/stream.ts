import { createParser } from 'eventsource-parser';
import { Fault } from '../../../api/fault.ts';
import type { KmsScope } from '../../../api/kinds/kms-secret.ts';
import { logFault } from '../../../platform/log.ts';
import { pause } from '../../../platform/schedule.ts';
import { SERVER_LIMITS } from '../access/server.ts';
import type { KmsClient } from './client.ts';

/** A server pings every 15 s. `steady` is how long a stream must last for its end to be routine. */
export const STREAM_MS = {
  silence: 45_000,
  first: 1000,
  longest: 30_000,
  refused: 60_000,
  steady: 60_000,
  opening: 2000,
};
const MOST_EVENT_BYTES = 2 ** 20;

interface Listener {
  /** Something may have changed. */
  refresh: () => void;
  /** The stream's state has. */
  changed: () => void;
}

/** A scope's event stream. An event has no value in it, and none is replayed, so each event and each connection means a read. */
export class Stream {
  state: 'connecting' | 'open' | Fault = 'connecting';
  readonly #client: KmsClient;
  readonly #scope: KmsScope;
  readonly #listener: Listener;
  readonly #stop = new AbortController();
  #awaited = true;
  #lastEventId: string | undefined;
  #retryMs = STREAM_MS.first;

  constructor(client: KmsClient, scope: KmsScope, listener: Listener) {
    this.#client = client;
    this.#scope = scope;
    this.#listener = listener;
    setTimeout(() => {
      this.#awaited = false;
      if (this.state === 'connecting') listener.changed();
    }, STREAM_MS.opening).unref();
    void this.#run();
  }

  /** Status waits a moment for the first connection, or each start would write "connecting" on every parent. */
  get readAt(): number {
    return this.state === 'connecting' && this.#awaited ? 0 : Infinity;
  }

  stop(): void {
    this.#stop.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; failures++) {
      const began = Date.now();
      const fault = await this.#listen().catch((error: unknown) => Fault.from(error));
      // A proxy or an expiring token ends any stream in time. That is news only if the next one fails too.
      if (this.state === 'open' && Date.now() - began > STREAM_MS.steady) failures = -1;
      else if (!signal.aborted) this.#become(fault);
      const backoff = Math.min(STREAM_MS.longest, this.#retryMs * 2 ** failures);
      const ms = fault.reason === 'StreamRefused' ? STREAM_MS.refused : backoff;
      await pause(ms * (0.5 + 0.5 * Math.random()), signal);
    }
  }

  /** Resolves to why it ended. */
  async #listen(): Promise<Fault> {
    const cancel = new AbortController();
    const abort = (): void => cancel.abort();
    const cut = (how: string): Fault =>
      new Fault('StreamCut', `the event stream of ${this.#client.server.origin} ${how}`);
    let watchdog = setTimeout(abort, SERVER_LIMITS.seconds * 1000);
    this.#stop.signal.addEventListener('abort', abort);
    try {
      const response = await this.#client.subscribe(this.#scope, this.#lastEventId, cancel.signal);
      clearTimeout(watchdog);
      watchdog = setTimeout(abort, STREAM_MS.silence);
      this.#become('open');
      this.#listener.refresh();
      let ended: Fault | undefined;
      const parser = createParser({
        maxBufferSize: MOST_EVENT_BYTES,
        onError: ({ type }) =>
          void (type === 'max-buffer-size-exceeded' && (ended = cut('sent an event of over 1 MiB'))),
        onRetry: (ms) => (this.#retryMs = Math.min(STREAM_MS.longest, Math.max(STREAM_MS.first, ms))),
        onEvent: ({ event, id }) => {
          if (id && /^[!-~]{1,128}$/.test(id)) this.#lastEventId = id;
          if (event === 'error') ended = cut('was ended by the server');
          else if (event !== 'ping') this.#listener.refresh();
        },
      });
      try {
        for await (const chunk of response.setEncoding('utf8')) {
          watchdog.refresh();
          parser.feed(String(chunk));
          if (ended) return ended;
        }
      } catch {
        if (cancel.signal.aborted) return cut('fell silent');
      }
      return cut('was cut');
    } finally {
      clearTimeout(watchdog);
      this.#stop.signal.removeEventListener('abort', abort);
      abort();
    }
  }

  #become(state: 'open' | Fault): void {
    if (String(state) === String(this.state)) return;
    if (state instanceof Fault) logFault(state, 'an event stream is down');
    this.state = state;
    this.#listener.changed();
  }
}
