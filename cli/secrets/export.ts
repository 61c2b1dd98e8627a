import { isUtf8 } from 'node:buffer';
import { Fault } from '../../api/fault.ts';
import type { SecretReply } from '../../api/wire/rest.ts';
import type { Format } from '../input/values.ts';
import { hsmSecretFor, placeOf, printManifests } from '../manifest.ts';
import { emit, print, warnUnlessQuorate } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';

const ENV_ESCAPES: Partial<Record<string, string>> = { '\n': '\\n', '\r': '\\r' };

/** Single quotes mean the same to a shell and to every reader of .env files, so they are used wherever they can be. */
const envValue = (text: string): string =>
  /['\r]/.test(text)
    ? `"${text.replaceAll(/["\\$`\n\r]/g, (character) => ENV_ESCAPES[character] ?? `\\${character}`)}"`
    : `'${text}'`;

function textOf({ data }: SecretReply): [string, string][] {
  return Object.entries(data).map(([key, value]) => {
    const bytes = Buffer.from(value, 'base64');
    if (!isUtf8(bytes) || bytes.includes(0))
      throw new Fault('InvalidInput', `"${key}" is not text; use --format secret, or \`get --key ${key} --raw\``);
    return [key, bytes.toString()];
  });
}

export async function exportValues(
  globals: Globals,
  path: string,
  options: { format?: Format | 'secret'; manifest: boolean },
): Promise<void> {
  const format = options.format ?? globals.output;
  const secret = await withPool(globals, (pool) => pool.read(path));
  warnUnlessQuorate(secret);
  if (options.manifest) return printManifests(globals, [hsmSecretFor(path, globals)]);
  if (format === 'secret')
    return printManifests(globals, [{ apiVersion: 'v1', kind: 'Secret', metadata: placeOf(path), data: secret.data }]);
  if (format === 'json' || format === 'yaml')
    return print({ ...globals, output: format }, Object.fromEntries(textOf(secret)), '');
  for (const [key, text] of textOf(secret)) await emit(`${key}=${envValue(text)}\n`);
}
