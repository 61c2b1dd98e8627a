import { Fault } from '../../api/fault.ts';
import { pinOf } from '../../api/pin.ts';

/** The PIN in a file's text, or in an answer. It is empty where there is none. */
export function solePin(saved: string, where: string): string {
  const pin = pinOf(saved);
  if (pin.includes('\n')) throw new Fault('InvalidInput', `${where} has several lines; it must hold the PIN alone`);
  return pin;
}

/** Where a PIN is, for messages. A stray space cannot be seen there, so it is pointed out. */
export const sourceOf = (pin: string, where: string): string =>
  pin === pin.trim() ? where : `${where}, where spaces around the PIN count as part of it`;
