import { Fault } from '../api/fault.ts';
import { RETRY_PIN } from '../api/wire/kms-calls.ts';
import { askPlugin } from './encryption/control.ts';
import { askNewPin, askPin, pinFromFile, warnIfGuessable } from './input/pin.ts';
import { ask } from './input/prompt.ts';
import { print, warn } from './output.ts';
import { withPool } from './backend/with-pool.ts';
import type { Globals } from './plugin.ts';

interface Rotating {
  oldPin?: string;
  newPin?: string;
  oldPinFile?: string;
  newPinFile?: string;
  dryRun: boolean;
  force: boolean;
}

export function rotatePin(globals: Globals, options: Rotating): Promise<void> {
  return withPool(globals, async (pool) => {
    if (options.dryRun) {
      const { tokens } = await pool.tokens();
      const lines = tokens.map(
        ({ serialNumber, pin }) =>
          `${serialNumber} would change its PIN${pin === 'Accepted' ? '' : ' once it is open'}`,
      );
      return print(globals, { dryRun: true, tokens }, [...lines, 'Nothing was changed.'].join('\n'));
    }
    const from = options.oldPin ?? (await (options.oldPinFile ? pinFromFile(options.oldPinFile) : askPin('Old PIN')));
    const to = options.newPin ?? (await (options.newPinFile ? pinFromFile(options.newPinFile) : askNewPin()));
    if (!to || to === from)
      throw new Fault('InvalidInput', 'the new PIN must differ from the old one, and not be empty');
    if (!options.force && !/^y(es)?$/i.test((await ask('Change the PIN? [y/N] '))?.trim() ?? '')) {
      throw new Fault('InvalidInput', 'the PIN was not changed; --force skips the question');
    }
    const reply = await pool.changePin(from, to);
    const { tokens } = await pool.tokens().catch(() => ({ tokens: [] }));
    if (tokens.some(({ deviceInfo }) => deviceInfo?.['label']?.startsWith('Pico-HSM'))) warnIfGuessable(to);
    for (const error of reply.errors) warn(error);
    if (reply.success_count === 0)
      throw new Fault('TokenFailed', 'no token has the new PIN yet; the Secret keeps both');
    return print(globals, reply, reply.message);
  });
}

export async function retryPin(
  globals: Globals,
  serial: string,
  { lastTry, onNode, dir }: { lastTry: boolean; onNode: boolean; dir: string },
): Promise<void> {
  if (onNode) await askPlugin(dir, RETRY_PIN, { serial, lastTry });
  else await withPool(globals, (pool) => pool.retryPin(serial, lastTry));
  await print(globals, { serial }, `token ${serial} accepted the PIN`);
}

export async function unblockPin(globals: Globals, serial: string, soPinFile: string | undefined): Promise<void> {
  const soPin = soPinFile && (await pinFromFile(soPinFile));
  await withPool(globals, (pool) => pool.unblockPin(serial, soPin));
  await print(globals, { serial }, `token ${serial} is unblocked`);
}
