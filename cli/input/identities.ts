import { Fault } from '../../api/fault.ts';
import { textOf } from '../../platform/text.ts';
import { isAgeFile, readAgeFile } from './age-file.ts';

export const IDENTITIES_BYTES = 1024 * 1024;

function whyNoKey(text: string): string {
  if (text.includes('AGE-PLUGIN-'))
    return "holds a plugin's key, which only age can use; seal the file to a key from `age-keygen` with `age -d -i KEYFILE FILE | age -r RECIPIENT`";
  const needed = 'it needs a line that starts with AGE-SECRET-KEY-';
  return /\bage1[a-z0-9]{50}/.test(text) ? `holds only a public key; ${needed}` : `holds no age key; ${needed}`;
}

/** The private age keys in a file. */
export async function identitiesIn(file: string): Promise<string[]> {
  const bytes = await readAgeFile(file, IDENTITIES_BYTES);
  if (isAgeFile(bytes)) {
    const fix = 'if it is a key file, give `<(age --decrypt --identity OTHER_KEY FILE)` in its place';
    throw new Fault('InvalidInput', `${file} is encrypted to another key; ${fix}`);
  }
  const text = textOf(bytes, file);
  const identities = text.match(/AGE-SECRET-KEY-[A-Z0-9-]+/g);
  if (!identities) throw new Fault('InvalidInput', `${file} ${whyNoKey(text)}`);
  return identities;
}
