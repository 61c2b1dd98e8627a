import * as z from 'zod';
import { Job } from '../../../platform/jobs/job.ts';
import { pause } from '../../../platform/schedule.ts';

const KEPT = 32;
/** Between two requests to the API server, while writes keep coming. */
const GAP_MS = 250;

/** Each disk's id with its journal's sequence, the most recently written last. */
export const Sequences = z.array(z.tuple([z.string(), z.int()]));
export type Sequences = z.infer<typeof Sequences>;

/** How far each disk's journal is known to have got. A folder that was put back as a whole shows only against this. */
export interface Checkpoints {
  sequenceOf(disk: string): number;
  note(disk: string, sequence: number): void;
}

export interface SequenceStore {
  sequences(): Sequences;
  updateSequences(change: (stored: Sequences) => Sequences): Promise<void>;
}

/** Checkpoints in the state Secret. A write does not wait for its checkpoint, so it works while the API server is down. */
export class ClusterCheckpoints implements Checkpoints {
  readonly #store: SequenceStore;
  readonly #noted = new Map<string, number>();
  readonly #job = new Job("recording the disks' sequences", 5000, async () => {
    if (await this.#flush()) await pause(GAP_MS);
  });

  constructor(store: SequenceStore) {
    this.#store = store;
  }

  sequenceOf(disk: string): number {
    return Math.max(this.#noted.get(disk) ?? 0, new Map(this.#store.sequences()).get(disk) ?? 0);
  }

  note(disk: string, sequence: number): void {
    this.#noted.set(disk, sequence);
    this.#job.trigger();
  }

  async stop(): Promise<void> {
    await this.#job.stop();
    await this.#flush();
  }

  async #flush(): Promise<boolean> {
    const ahead = (stored: Sequences): Sequences =>
      [...this.#noted].filter(([disk, sequence]) => sequence > (new Map(stored).get(disk) ?? 0));
    if (this.#noted.size === 0 || ahead(this.#store.sequences()).length === 0) return false;
    await this.#store.updateSequences((stored) => {
      const news = new Map(ahead(stored));
      return [...stored.filter(([disk]) => !news.has(disk)), ...news].slice(-KEPT);
    });
    return true;
  }
}
