import { type Pins, solePin, sourceOf } from '../../agent/entry/token.ts';
import { Fault } from '../../api/fault.ts';
import { warn } from '../output.ts';
import { readText } from './file.ts';
import { ask } from './prompt.ts';

export const PIN_BYTES = 1024;

function usable(saved: string | undefined, source: string): string {
  const pin = solePin(saved ?? '', source);
  if (pin === '') throw new Fault('InvalidInput', `${source} holds no PIN`);
  return pin;
}

export const pinFromFile = async (path: string): Promise<string> => usable(await readText(path, PIN_BYTES), path);

export const askPin = async (what: string): Promise<string> => usable(await ask(`${what}: `, true), 'the answer');

/** A new PIN is asked for twice, since a slip could not be undone. */
export async function askNewPin(): Promise<string> {
  const pin = await askPin('New PIN');
  if (pin !== (await askPin('New PIN again')))
    throw new Fault('InvalidInput', 'the two new PINs differ; nothing was changed');
  return pin;
}

/** Under 64 bits, even if it is random. */
export function warnIfGuessable(pin: string): void {
  const alphabet = /^\d+$/.test(pin) ? 10 : /^([a-z]+|[A-Z]+)$/.test(pin) ? 26 : 62;
  if (pin.length * Math.log2(alphabet) >= 64) return;
  warn("a thief can guess this PIN from a copy of a Pico HSM's flash; change it to 15 random letters and digits");
}

/** Direct mode's PIN, from a file, HSM_PIN or a prompt. */
export async function directPin(file: string | undefined): Promise<Pins> {
  const from = (where: string, current: string): Pins => ({ current, source: sourceOf(current, where) });
  if (file) return from(file, await pinFromFile(file));
  if (process.env['HSM_PIN']) return from('HSM_PIN', usable(process.env['HSM_PIN'], 'HSM_PIN'));
  if (process.stdin.isTTY) return from('what you typed', await askPin('PIN'));
  throw new Fault('InvalidInput', 'direct mode needs the PIN; set HSM_PIN, or use --pin-file');
}
