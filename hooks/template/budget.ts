import { LIMITS } from '../../api/secret.ts';
import { Excess } from './failure.ts';

export const TEMPLATE_LIMITS = {
  /** A step is weighted to take about 50 ns. Counting, unlike a clock, fails the same way on every machine. */
  steps: 6_000_000,
  /** For the key derivation of PKCS#12 files. Java's older format takes 17,500,000 to open. */
  stretchSteps: 24_000_000,
  sourceBytes: LIMITS.valueBytes,
  outputBytes: LIMITS.valueBytes,
  /** Room for the largest value in hexadecimal, or twice in base64. */
  stringBytes: 4 * LIMITS.valueBytes,
  items: 100_000,
  nesting: 100,
  runDepth: 500,
  dataDepth: 100,
} as const;

const BYTES_PER_STEP = 16;
const STRETCH_SHARE = 100_000;

/** What one rendering may still spend, across all of its templates. */
export class Budget {
  #steps: number;
  #stretchSteps: number = TEMPLATE_LIMITS.stretchSteps;
  readonly #paid = new Set<string>();

  constructor(steps: number = TEMPLATE_LIMITS.steps) {
    this.#steps = steps;
  }

  get left(): number {
    return this.#steps;
  }

  spend(steps: number): void {
    this.#steps -= steps;
    if (!(this.#steps >= 0)) throw new Excess(`the templates need more than ${TEMPLATE_LIMITS.steps} steps`);
  }

  /** Charges for key derivation. A part counts as other work too, so that a small budget allows only a little. */
  stretch(steps: number): void {
    this.spend(Math.min(steps, STRETCH_SHARE));
    this.#stretchSteps -= steps;
    if (!(this.#stretchSteps >= 0))
      throw new Excess(
        `key derivation needs more than ${TEMPLATE_LIMITS.stretchSteps} steps; export with fewer rounds`,
      );
  }

  /** Charges for memoised work the first time that this rendering asks for it, whatever the cache holds. */
  spendOnce(id: string, steps: number): void {
    if (!this.#paid.has(id)) this.spend(steps);
    this.#paid.add(id);
  }

  /** Charges for bytes that native code copies or scans. */
  copy(bytes: number): void {
    this.spend(bytes / BYTES_PER_STEP);
  }
}

export function checkBytes(bytes: number): void {
  if (bytes > TEMPLATE_LIMITS.stringBytes) throw new Excess('a string would be longer than 4 MiB');
}

export function checkItems(items: number): void {
  if (items > TEMPLATE_LIMITS.items) {
    throw new Excess(`a list or dict would have more than ${TEMPLATE_LIMITS.items} items`);
  }
}

/** The depth of the data one level further in. */
export function deeper(depth: number): number {
  if (depth < TEMPLATE_LIMITS.dataDepth) return depth + 1;
  throw new Excess(`data is nested more than ${TEMPLATE_LIMITS.dataDepth} deep, or contains itself`);
}

/** A string that is paid for, and held to the size limit, as it grows. */
export class Builder {
  text = '';

  constructor(readonly budget: Budget) {}

  add(piece: string): void {
    checkBytes(this.text.length + piece.length);
    this.budget.spend(2 + piece.length / BYTES_PER_STEP);
    this.text += piece;
  }
}
