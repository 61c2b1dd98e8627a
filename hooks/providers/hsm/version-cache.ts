import { LRUCache } from 'lru-cache';

/** Keeps one version for each key, so that a replaced value leaves memory and writes do not fill the cache. */
export class VersionCache<T> {
  readonly #held: LRUCache<string, { version: string | undefined; value: T }>;

  constructor(maxBytes: number, bytesOf: (value: T) => number) {
    this.#held = new LRUCache({ maxSize: maxBytes, sizeCalculation: ({ value }) => bytesOf(value) });
  }

  get(key: string, version: string | undefined): T | undefined {
    const held = this.#held.get(key);
    return held?.version === version ? held?.value : undefined;
  }

  set(key: string, version: string | undefined, value: T): void {
    this.#held.set(key, { version, value });
  }

  clear(): void {
    this.#held.clear();
  }

  forget(key: string): void {
    this.#held.delete(key);
  }
}
