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

/** What an agent knows of the PINs that its node's files may need. */
export interface PinEvidence {
  /** Empty while the PIN Secret is missing. */
  secret: Pair;
  /** The PINs of the node's open tokens. */
  proven: string[];
  /** Every token on the node is an open member, so a PIN that is not proven opens none of them. */
  allOpen: boolean;
  /** A member, here or elsewhere, is on record with this PIN. */
  isHeld: (pin: string) => boolean;
  isRetired: (pin: string) => boolean;
}

export const pinsOf = ({ current, previous }: Pair): string[] => [current, previous].filter((pin) => pin !== undefined);

/** The PINs that the files are to hold, the most needed first. The Secret alone never displaces a stored PIN. */
function neededPins(stored: string[], { secret, proven, allOpen, isHeld, isRetired }: PinEvidence): string[] {
  const { current, previous } = secret;
  if (proven.length === 0) {
    const takenElsewhere = current !== undefined && stored.length > 0 && isHeld(current);
    return takenElsewhere ? [...stored, current] : stored;
  }
  const aboutToBeSet = current !== undefined && previous !== undefined && proven.includes(previous) ? [current] : [];
  return [
    ...stored.filter((pin) => proven.includes(pin)),
    ...proven,
    ...stored.filter(isHeld),
    ...aboutToBeSet,
    ...stored.filter((pin) => !allOpen && !isRetired(pin)),
  ];
}

/**
 * The writes that bring the node's two files up to date.
 * Invariant: neither a wrong Secret nor a crash between two writes loses the PIN that a cold start needs.
 */
export function pinWrites(onNode: Pair, evidence: PinEvidence): [keyof Pair, string | undefined][] {
  const stored = pinsOf(onNode);
  const needed = [...new Set(neededPins(stored, evidence))].slice(0, 2);
  // Two files cannot be swapped in one step, so PINs that both stay also stay in place.
  const unchanged = needed.length === stored.length && needed.every((pin) => stored.includes(pin));
  if (unchanged && onNode.current !== undefined) return [];
  const current = needed.find((pin) => pin === evidence.secret.current && !stored.includes(pin)) ?? needed[0];
  const next = { current, previous: needed.find((pin) => pin !== current) };
  const order: (keyof Pair)[] = current === onNode.previous ? ['current', 'previous'] : ['previous', 'current'];
  return order.filter((which) => next[which] !== onNode[which]).map((which) => [which, next[which]]);
}

export const pinsOnNode = (pinFile: string): Pair => ({
  current: pinIfReadable(pinFile),
  previous: pinIfReadable(oldPinPath(pinFile)),
});

export function updatePinFiles(pinFile: string, evidence: PinEvidence): void {
  const paths = { current: pinFile, previous: oldPinPath(pinFile) };
  for (const [which, pin] of pinWrites(pinsOnNode(pinFile), evidence)) {
    if (pin === undefined) rmSync(paths[which], { force: true });
    else writeWhole(paths[which], `${pin}\n`);
  }
}
