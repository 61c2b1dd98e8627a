import { Fault } from '../../api/fault.ts';

/** How many of Metacontroller's 20 workers for a kind may wait for heavy templates, or for writes to tokens. */
export const SHARED_WORKERS = 16;

/** A namespace gets another worker only while it holds fewer than are free. So a newcomer finds one, unless very many are busy. */
export class WorkerShare {
  readonly #held = new Map<string, number>();
  #free = SHARED_WORKERS;

  /** Fails with RateLimited if the namespace holds workers, and may hold no more. */
  requireRoom(namespace: string): void {
    if (this.#held.has(namespace)) this.#require(namespace);
  }

  /** Runs slow work on one of the namespace's workers, or fails with RateLimited. */
  async hold<T>(namespace: string, work: () => Promise<T>): Promise<T> {
    this.#require(namespace);
    this.#count(namespace, 1);
    try {
      return await work();
    } finally {
      this.#count(namespace, -1);
    }
  }

  #require(namespace: string): void {
    if ((this.#held.get(namespace) ?? 0) >= this.#free)
      throw new Fault('RateLimited', 'the namespace has its share of the workers');
  }

  #count(namespace: string, change: number): void {
    const held = (this.#held.get(namespace) ?? 0) + change;
    this.#free -= change;
    if (held > 0) this.#held.set(namespace, held);
    else this.#held.delete(namespace);
  }
}
