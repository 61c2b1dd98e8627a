import { createParser } from 'eventsource-parser';
import { Fault, isFault } from '../../../api/fault.ts';
import type { KmsScope } from '../../../api/kinds/kms-secret.ts';
import { delayAfter } from '../../../platform/jobs/backoff.ts';
import { Job } from '../../../platform/jobs/job.ts';
import { logFault } from '../../../platform/log.ts';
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
export const MOST_EVENT_BYTES = 2 ** 20;

interface Listener {
  /** A secret may have changed. */
  refresh: () => void;
  /** The stream's state has changed. */
  changed: () => void;
}

/**
 * A scope's event stream. Events carry no values and are not replayed, so each event and each new connection causes a
 * read.
 */
export class Stream {
  state: 'connecting' | 'open' | Fault = 'connecting';
  readonly #client: KmsClient;
  readonly #scope: KmsScope;
  readonly #listener: Listener;
  readonly #stop = new AbortController();
  readonly #job: Job;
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
    const retryMs = (failures: number): number => this.#reconnectMs(failures);
    this.#job = new Job('an event stream', { everyMs: () => retryMs(1) / 2, retryMs }, () => this.#run());
  }

  /** Status waits a moment for the first connection, or each start would write "connecting" on every parent. */
  get readAt(): number {
    return this.state === 'connecting' && this.#awaited ? 0 : Infinity;
  }

  stop(): void {
    this.#stop.abort();
    void this.#job.stop();
  }

  async #run(): Promise<Fault | undefined> {
    const began = Date.now();
    const fault = await this.#listen().catch((error: unknown) => Fault.from(error));
    // A proxy or an expiring token ends every stream in time. That shows in status only if reconnecting fails too.
    if (this.#stop.signal.aborted || (this.state === 'open' && Date.now() - began > STREAM_MS.steady)) return undefined;
    this.#become(fault);
    return fault;
  }

  /** Between half of the back-off and all of it, since a server's restart ends all of its streams at once. */
  #reconnectMs(failures: number): number {
    const [firstMs, longestMs] = isFault(this.state, 'StreamRefused')
      ? [STREAM_MS.refused, STREAM_MS.refused]
      : [this.#retryMs, STREAM_MS.longest];
    return delayAfter(failures, { firstMs, longestMs, jitter: 1 }) / 2;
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
