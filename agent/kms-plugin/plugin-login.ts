import { attempt, Fault } from '../../api/fault.ts';
import type { PluginLogin } from '../../api/wire/agent.ts';
import type { Token } from '../discovery/token.ts';
import { nodeLedger } from './node-ledger.ts';
import { pinsInFile } from './pin-file.ts';

/** Whether the plugin could log in to an open token with only the node's files. It reads them as the plugin would. */
export function pluginLoginOf(pinFile: string, { provenPin, ledgerKey }: Token): PluginLogin | undefined {
  if (provenPin === undefined) return undefined;
  const pins = attempt(() => pinsInFile(pinFile));
  if (pins instanceof Fault) return 'PinFileMissing';
  if (![pins.current, pins.previous].includes(provenPin)) return 'PinFileWrong';
  return attempt(() => nodeLedger(pinFile).peek(ledgerKey)) instanceof Fault ? 'LedgerDamaged' : 'Works';
}
