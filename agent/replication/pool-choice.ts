import { isDeepStrictEqual } from 'node:util';
import type { Remembered, Roster } from '../../api/roster.ts';
import { claimsIn, idOf, memberOf, type PoolView, type Replica } from '../../platform/pool/view.ts';
import type { World } from '../world.ts';

/** Tokens of an existing pool wait this long, in case those of another are plugged in just after them. */
export const ADOPTION_DELAY_MS = 10_000;
/** The longest wait for an agent that has not reported, or for a token that is being opened. */
export const STARTUP_WAIT_MS = 60_000;
/** For this long, a pool that the cluster took on unasked can be contested by another. */
export const PROVISIONAL_MS = 600_000;

type Note = Omit<Remembered, 'revision'>;

export interface PoolMemory {
  current(): Remembered;
  /** Does nothing if the revision is no longer `from`. The new one is `to`. */
  replace(from: number, next: Note, to: number): Promise<void>;
}

export interface ChoiceOptions {
  node: string;
  replicas: () => Replica[];
  /** Whether more tokens may be about to show: an agent has not reported yet, or a token is being opened. */
  expectsTokens?: () => boolean;
  /** Whether a new pool has its records encrypted from the first. */
  encryptsNewPool?: () => boolean;
  memory: PoolMemory;
  world: World;
}

/** Which pool an HSMDevice serves. Once that is settled, only a person changes it. */
export class PoolChoice {
  readonly #options: ChoiceOptions;
  #known: Remembered = { revision: 0 };
  /** What is being waited out, and since when. */
  #waiting = { what: '', since: 0 };

  constructor(options: ChoiceOptions) {
    this.#options = options;
  }

  /** The state Secret's note. If that is deleted or goes back while a token is open, the note from before stands. */
  current(): Remembered {
    const stored = this.#options.memory.current();
    const follows = stored.revision > this.#known.revision || isDeepStrictEqual(stored, this.#known);
    if (follows || this.#options.replicas().length === 0) this.#known = stored;
    return this.#known;
  }

  /** Resolves to whether `next` is now the note. It is not if the note has changed since `from` was read. */
  async replace(from: Remembered, next: Note): Promise<boolean> {
    const { memory } = this.#options;
    if (this.current().revision !== from.revision) return false;
    await memory.replace(memory.current().revision, next, from.revision + 1);
    return isDeepStrictEqual(memory.current().roster, next.roster);
  }

  /** Takes the next step towards a settled pool. Resolves to whether `view` shows a pool that can be worked on. */
  async settle(view: PoolView): Promise<boolean> {
    const known = this.current();
    const { roster, provisional, contested } = known;
    if (!provisional && (roster || contested)) this.#waited('');
    if (view.ambiguous && !contested) await this.replace(known, { contested: true });
    else if (known !== this.#options.memory.current()) await this.replace(known, known);
    else if (!roster && !contested) await this.#takeOn(view, known);
    else if (provisional && this.#waited(`confirming ${roster?.pool}`) >= PROVISIONAL_MS)
      await this.replace(known, { roster });
    else return view.roster !== undefined;
    return false;
  }

  /** With no pool yet, tokens that have one bring it along. Otherwise a new pool starts, with data if any has some. */
  async #takeOn({ foreign, joining }: PoolView, known: Remembered): Promise<void> {
    const { node, world, replicas, expectsTokens, encryptsNewPool } = this.#options;
    const [existing] = claimsIn(foreign);
    const [first] = [...foreign, ...joining.toSorted((a, b) => b.heads.size - a.heads.size)];
    const waited = this.#waited(first ? `starting ${existing?.roster.pool}` : '');
    // The view leaves out tokens of one id until they have been compared.
    const unlisted = new Set(replicas().map(idOf)).size > foreign.length + joining.length;
    const wait = unlisted || expectsTokens?.() ? STARTUP_WAIT_MS : existing ? ADOPTION_DELAY_MS : 0;
    if (first?.node !== node || waited < wait) return;
    const founded = (): Roster => ({
      pool: world.newId(),
      members: [memberOf(first)],
      stamp: [0, 0, 0],
      forgotten: [],
      ...(encryptsNewPool?.() && { format: 2 }),
      ...(first.state.records?.place === 'node' && { storage: 'node' }),
    });
    await this.replace(known, existing ? { roster: existing.roster, provisional: true } : { roster: founded() });
  }

  #waited(what: string): number {
    const now = this.#options.world.elapsed();
    if (what !== this.#waiting.what) this.#waiting = { what, since: now };
    return now - this.#waiting.since;
  }
}
