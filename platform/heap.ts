import { setFlagsFromString } from 'node:v8';

/**
 * V8 sizes its heap by the machine, so on a large node garbage piles up to four times what is live. NODE_OPTIONS does not
 * take this flag, but V8 reads it at each collection.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--heap-growing-percent=30');
}
