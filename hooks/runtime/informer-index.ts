import type { Stored } from '../../api/kube/object.ts';
import type { Informer } from './informers.ts';

/** An informer's objects by something other than their names, such as the paths that they read. */
export class Index<T extends Stored> {
  readonly #items: ReadonlyMap<string, T>;
  readonly #keys = new Map<string, Set<string>>();

  /** `onChange` is told the terms that an object had before a change, and those that it has after. */
  constructor(informer: Informer<T>, termsOf: (object: T) => string[], onChange?: (terms: string[]) => void) {
    this.#items = informer.items;
    informer.subscribe((key, current, previous) => {
      const [before, after] = [previous ? termsOf(previous) : [], current ? termsOf(current) : []];
      for (const term of before) {
        const keys = this.#keys.get(term);
        if (keys?.delete(key) && keys.size === 0) this.#keys.delete(term);
      }
      for (const term of after) this.#keys.set(term, (this.#keys.get(term) ?? new Set<string>()).add(key));
      onChange?.([...before, ...after]);
    });
  }

  /** The keys of the objects that have any of these terms. */
  keys(terms: string[]): string[] {
    return [...new Set(terms.flatMap((term) => [...(this.#keys.get(term) ?? [])]))];
  }

  /** In the order of their keys. */
  objects(term: string): T[] {
    const keys = this.keys([term]).toSorted();
    return keys.flatMap((key) => this.#items.get(key) ?? []);
  }

  terms(): string[] {
    return [...this.#keys.keys()];
  }
}
