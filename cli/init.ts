import { existsSync } from 'node:fs';
import { newSoPin, type ProvisioningNotes, provision } from '../agent/pin/provision.ts';
import { Fault } from '../api/fault.ts';
import { writeWhole } from '../platform/whole-file.ts';
import { askNewPin, directPin, pinFromFile } from './input/pin.ts';
import { print } from './output.ts';
import type { Globals } from './plugin.ts';
import { chooseSlot, type ChosenSlot } from './backend/direct-token.ts';

/** Keeps the SO-PIN in a file, which is on disk before the token is touched. */
const notesIn = (file: string): ProvisioningNotes => ({
  soPin: () => undefined,
  isProvisioning: () => false,
  beginProvisioning() {
    if (file !== '-' && !existsSync(file)) writeWhole(file, `${newSoPin()}\n`);
    return pinFromFile(file);
  },
  endProvisioning: () => Promise.resolve(),
});

/** Initialises a token that is certainly blank, and resolves to its serial number. */
async function initialise(
  { module, key: place, slot }: ChosenSlot,
  label: string,
  pin: string,
  notes: ProvisioningNotes,
): Promise<string> {
  return module.exclusively(async () => {
    if (await provision(module, slot, { notes, place, label, pin }))
      return (await module.call('slot', slot.handle)).serial;
    throw new Fault(
      'InvalidInput',
      'the token is not certainly blank, so it is left alone; `pin unblock` sets a PIN and keeps its objects',
    );
  });
}

export async function init(globals: Globals, soPinFile: string, label: string): Promise<void> {
  const { module: library, token, pinFile } = globals;
  if (!library) throw new Fault('InvalidInput', 'init needs --module; in a cluster, set pkcs11.autoProvision');
  const { current } = await directPin(pinFile, askNewPin);
  const blank = await chooseSlot(library, token, 'token without a PIN', ({ pinSet }) => !pinSet);
  const serial = await initialise(blank, label, current, notesIn(soPinFile)).finally(() => blank.module.close());
  await print(
    globals,
    { serial },
    `token ${serial} is initialised; keep ${soPinFile === '-' ? 'the SO-PIN' : soPinFile} safe, since only it can unblock the token`,
  );
}
