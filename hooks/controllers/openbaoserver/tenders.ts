import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { keyOf } from '../../../api/names.ts';
import { Loop } from '../../../platform/schedule.ts';
import type { Supplies } from './supplies.ts';
import { type Findings, Tender } from './tender.ts';

/** Nothing announces that a server is sealed. */
const ROUND_MS = 2000;

/** A tender and its loop for each server, so that a slow one holds up no other. */
export class Tenders {
  readonly #running = new Map<string, { uid: string; tender: Tender; loop: Loop }>();
  readonly #supplies: Supplies;
  readonly #servers: ReadonlyMap<string, OpenBaoServer>;
  readonly #leads: () => boolean;
  readonly #found: (key: string) => void;

  constructor(
    supplies: Supplies,
    servers: ReadonlyMap<string, OpenBaoServer>,
    leads: () => boolean,
    found: (key: string) => void,
  ) {
    this.#supplies = supplies;
    this.#servers = servers;
    this.#leads = leads;
    this.#found = found;
  }

  findingsOf({ metadata }: OpenBaoServer): Findings | undefined {
    const running = this.#running.get(keyOf(metadata));
    const findings = running?.uid === metadata.uid ? running.tender.findings : undefined;
    return findings?.generation === metadata.generation ? findings : undefined;
  }

  /** Starts a round for this server now. It also starts its tender, or stops one that is no longer wanted. */
  nudge(key: string): void {
    const [server, running] = [this.#wanted(key), this.#running.get(key)];
    if (running && running.uid === server?.metadata.uid) return running.loop.nudge();
    void running?.loop.stop();
    this.#running.delete(key);
    if (!server) return;

    const { uid } = server.metadata;
    const latest = (): OpenBaoServer | undefined => {
      const current = this.#wanted(key);
      return current?.metadata.uid === uid ? current : undefined;
    };
    const tender = new Tender(
      this.#supplies,
      latest,
      () => loop.nudge(),
      () => this.#found(key),
    );
    const loop: Loop = new Loop('tending an OpenBaoServer', ROUND_MS, async () =>
      latest() ? tender.round() : this.nudge(key),
    );
    this.#running.set(key, { uid, tender, loop });
  }

  #wanted(key: string): OpenBaoServer | undefined {
    const server = this.#servers.get(key);
    return this.#leads() && !server?.metadata.deletionTimestamp ? server : undefined;
  }
}
