interface Lane {
  waiting: (() => void)[];
  running: number;
}

/** Runs a few pieces of work at a time. Keys, such as namespaces, take turns, and each key's work starts in order. */
export class FairQueue {
  readonly #limits: { total: number; perKey: number };
  /** In the order of their turns. */
  readonly #lanes = new Map<string, Lane>();
  #running = 0;

  constructor(limits: { total: number; perKey: number }) {
    this.#limits = limits;
  }

  async run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const lane = this.#lanes.get(key) ?? { waiting: [], running: 0 };
    this.#lanes.set(key, lane);
    await new Promise<void>((start) => {
      lane.waiting.push(start);
      this.#startNext();
    });
    try {
      return await work();
    } finally {
      this.#running--;
      lane.running--;
      this.#lanes.delete(key);
      if (lane.running + lane.waiting.length > 0) this.#lanes.set(key, lane);
      this.#startNext();
    }
  }

  #startNext(): void {
    if (this.#running === this.#limits.total) return;
    for (const lane of this.#lanes.values()) {
      const start = lane.running < this.#limits.perKey && lane.waiting.shift();
      if (!start) continue;
      this.#running++;
      lane.running++;
      return start();
    }
  }
}
