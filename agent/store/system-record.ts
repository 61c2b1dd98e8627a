import type * as z from 'zod';
import { parseJson } from '../../api/fault.ts';
import type { SecretRecord } from '../../api/record.ts';
import type { World } from '../world.ts';
import type { Store } from './store.ts';

/** A JSON document that the agent keeps on a token, outside the space of secrets' paths. */
export class SystemRecord<T> {
  readonly #store: Pick<Store, 'put' | 'versions' | 'system'>;
  readonly #path: string;
  readonly #schema: z.ZodType<T>;
  readonly #world: World;
  #parsed: { record: SecretRecord; value: T } | undefined;

  constructor(
    store: Pick<Store, 'put' | 'versions' | 'system'>,
    path: `/${string}`,
    schema: z.ZodType<T>,
    world: World,
  ) {
    this.#store = store;
    this.#path = path;
    this.#schema = schema;
    this.#world = world;
  }

  get value(): T | undefined {
    const record = this.#store.system(this.#path);
    if (!record) return undefined;
    if (this.#parsed?.record !== record) {
      const text = Buffer.from(record.data['json'] ?? '', 'base64').toString();
      this.#parsed = { record, value: parseJson(this.#schema, text, `the token's ${this.#path} record`) };
    }
    return this.#parsed.value;
  }

  set(value: T): Promise<void> {
    const path = this.#path;
    const version = (this.#store.versions(path)[0]?.version ?? 0) + 1;
    return this.#store.put({
      head: { path, version, epoch: 1, id: this.#world.newId(), writtenAt: '', replaces: [] },
      metadata: {},
      data: { json: Buffer.from(JSON.stringify(value)).toString('base64') },
    });
  }
}
