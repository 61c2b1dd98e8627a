import { rmSync } from 'node:fs';
import { Fault } from '../../api/fault.ts';
import { textOf } from '../../platform/text.ts';
import { readWhole, writeWhole } from '../../platform/whole-file.ts';
import type { Pins } from '../pin/login-guard.ts';
import { solePin, sourceOf } from '../pin/saved-pin.ts';
import { oldPinPath } from './token-folder.ts';

type Pair = Partial<Pick<Pins, 'current' | 'previous'>>;

function pinAt(path: string): string | undefined {
  const bytes = readWhole(path, 1024);
  return (bytes && solePin(textOf(bytes, path), path)) || undefined;
}

function pinIfReadable(path: string): string | undefined {
  try {
    return pinAt(path);
  } catch {
    return undefined;
  }
}

/** Read at each use, so that a corrected file needs no restart. */
export function pinsInFile(pinFile: string): Pins {
  const current = pinAt(pinFile);
  if (current === undefined) throw new Fault('PinMissing', `there is no PIN; put it in ${pinFile}`);
  return { current, previous: pinIfReadable(oldPinPath(pinFile)), source: sourceOf(current, pinFile) };
}

function nextPins(onNode: Pair, secret: Pair, proven: string[]): Pair {
  const { current, previous } = secret;
  const known = proven.length > 0 ? proven : [onNode.current, onNode.previous];
  const vouched = [current, previous].some((pin) => pin !== undefined && known.includes(pin));
  if (!vouched) {
    const lacking = proven.find((pin) => pin !== onNode.current && pin !== onNode.previous);
    if (lacking === undefined || proven.some((pin) => pin !== lacking)) return onNode;
    return onNode.current === undefined ? { current: lacking } : { current: onNode.current, previous: lacking };
  }
  if (previous !== undefined || (proven.length > 0 && proven.every((pin) => pin === current))) return secret;
  return { current, previous: [...known, onNode.previous].find((pin) => pin !== undefined && pin !== current) };
}

/**
 * The writes that bring the node's two files in step with the Secret. `proven` are the PINs of the node's open tokens.
 * Invariant: neither a slip in the Secret nor a crash between two writes loses the PIN that a cold start needs.
 */
export function pinWrites(onNode: Pair, secret: Pair, proven: string[]): [keyof Pair, string | undefined][] {
  const next = nextPins(onNode, secret, proven);
  const { current = '', previous } = next;
  const oldIsNeeded = current === onNode.previous && (previous !== onNode.current || proven.includes(current));
  const order: (keyof Pair)[] = oldIsNeeded ? ['current', 'previous'] : ['previous', 'current'];
  return order.filter((which) => next[which] !== onNode[which]).map((which) => [which, next[which]]);
}

export const pinsOnNode = (pinFile: string): Pair => ({
  current: pinIfReadable(pinFile),
  previous: pinIfReadable(oldPinPath(pinFile)),
});

export function followSecret(pinFile: string, secret: Pair, proven: string[]): void {
  const paths = { current: pinFile, previous: oldPinPath(pinFile) };
  for (const [which, pin] of pinWrites(pinsOnNode(pinFile), secret, proven)) {
    if (pin === undefined) rmSync(paths[which], { force: true });
    else writeWhole(paths[which], `${pin}\n`);
  }
}
