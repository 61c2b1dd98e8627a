// Files in the forms that the age program writes: binary or armored, and perhaps under a passphrase.
import { attempt, Fault } from '../../api/fault.ts';
import { age } from '../../platform/envelope.ts';
import { textOf } from '../../platform/text.ts';
import { readBytes } from './file.ts';
import { ask } from './prompt.ts';

const HEADER = 'age-encryption.org/v1\n';
const ARMOR = '-----BEGIN AGE ENCRYPTED FILE-----';

const startsWith = (bytes: Buffer, text: string): boolean => bytes.toString('latin1', 0, text.length) === text;
export const isAgeFile = (bytes: Buffer): boolean => startsWith(bytes, 'age-encryption.org/');

/** Armor is text, so an editor or PowerShell may have given it another encoding, and a paste may have indented it. */
async function unarmored(bytes: Buffer, name: string): Promise<Buffer> {
  const start = attempt(() => textOf(bytes.subarray(0, 1024), name));
  if (start instanceof Fault || !start.trimStart().startsWith(ARMOR)) return bytes;
  const text = textOf(bytes, name).replaceAll(/^\s+|(?<![ \t])[ \t]+$/gm, '');
  try {
    return Buffer.from((await age()).armor.decode(text));
  } catch {
    throw new Fault('InvalidInput', `the armor of ${name} is cut short or altered`);
  }
}

async function withPassphrase(file: Buffer, name: string): Promise<Buffer> {
  const passphrase = process.stdin.isTTY ? await ask(`Passphrase for ${name}: `, true) : undefined;
  if (passphrase === undefined) {
    const fix = 'run this on a terminal, or give `<(age --decrypt FILE)` in its place';
    throw new Fault('InvalidInput', `${name} is encrypted with a passphrase; ${fix}`);
  }
  const decrypter = new (await age()).Decrypter();
  decrypter.addPassphrase(passphrase);
  try {
    return Buffer.from(await decrypter.decrypt(file));
  } catch {
    throw new Fault('InvalidInput', `${name} does not open: the passphrase is wrong, or the file is damaged`);
  }
}

/** A file's bytes, without any armor or passphrase around them. */
export async function readAgeFile(path: string, limit: number): Promise<Buffer> {
  const name = path === '-' ? 'standard input' : path;
  const bytes = await unarmored(await readBytes(path, limit), name);
  return startsWith(bytes, `${HEADER}-> scrypt `) ? unarmored(await withPassphrase(bytes, name), name) : bytes;
}
