import { setFlagsFromString } from 'node:v8';

/**
 * V8 sizes its heap by the machine, so on a large node garbage piles up to four times what is live. NODE_OPTIONS does not
 * take these flags, but V8 reads them at each collection. `least` collects more often still, which costs some speed.
 */
export function keepHeapSmall(how: 'small' | 'least'): void {
  setFlagsFromString('--heap-growing-percent=30');
  if (how === 'least') setFlagsFromString('--optimize-for-size');
}
