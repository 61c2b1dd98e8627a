import { Fault } from '../../api/fault.ts';
import { readText } from './file.ts';

export const IDENTITIES_BYTES = 1024 * 1024;

/** The private age keys in a file. */
export async function identitiesIn(file: string): Promise<string[]> {
  const identities = (await readText(file, IDENTITIES_BYTES)).match(/AGE-SECRET-KEY-[A-Z0-9-]+/g);
  if (!identities)
    throw new Fault('InvalidInput', `${file} holds no age key; it needs a line that starts with AGE-SECRET-KEY-`);
  return identities;
}
