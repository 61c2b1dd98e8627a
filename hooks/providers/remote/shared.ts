/** What a follower asks of a poll, or of anything else whose first result it is to wait for. */
export interface Polled {
  readonly readAt: number;
  ensure?(since: number): void;
  reconsider?(): void;
}

/** One parent's claim on shared things, for as long as its plan stands. */
export class Hold {
  /** Something that the plan was made from has changed. */
  readonly replan: () => void;
  /** Something that the plan reads has changed. */
  readonly wake: () => void;
  /** The longest that it wants to wait between two reads. */
  seconds: () => number = () => Infinity;
  readonly polls: Polled[] = [];
  readonly releases: (() => void)[] = [];

  constructor(replan: () => void, wake: () => void) {
    this.replan = replan;
    this.wake = wake;
  }

  release(): void {
    for (const release of this.releases.splice(0)) release();
  }
}

/** Things that are made for the first who wants one, and stopped when the last lets go. */
export class Shared<T extends { stop(): void }> {
  readonly #items = new Map<string, { item: T; holds: Set<Hold> }>();

  take(hold: Hold, key: string, make: (holds: ReadonlySet<Hold>) => T): T {
    const holds = this.#items.get(key)?.holds ?? new Set<Hold>();
    const item = this.#items.get(key)?.item ?? make(holds);
    if (holds.has(hold)) return item;
    this.#items.set(key, { item, holds: holds.add(hold) });
    hold.releases.push(() => {
      holds.delete(hold);
      if (holds.size > 0) return;
      this.#items.delete(key);
      item.stop();
    });
    return item;
  }

  holdsOf(key: string): Hold[] {
    return [...(this.#items.get(key)?.holds ?? [])];
  }
}

/** Names for what plans are made from, so that a change remakes just the plans that read it. */
export class Topics {
  readonly #shared = new Shared();

  join(hold: Hold, topic: string): void {
    this.#shared.take(hold, topic, () => ({ stop: () => undefined }));
  }

  announce(topic: string): void {
    for (const hold of this.#shared.holdsOf(topic)) hold.replan();
  }
}
