import { existsSync } from 'node:fs';
import {
  mayBePicoHsm,
  newSoPin,
  PICO_LABEL,
  provision,
  type ProvisioningNotes,
  type Slot,
} from '../agent/entry/token.ts';
import { Fault } from '../api/fault.ts';
import { writeWhole } from '../platform/whole-file.ts';
import { askNewPin, directPin, pinFromFile } from './input/pin.ts';
import { print, warn } from './output.ts';
import type { Globals } from './plugin.ts';
import { chooseSlot, type ChosenSlot } from './backend/direct-token.ts';

const DEFAULT_LABEL = 'hsm-secrets';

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

/** Initialises a token that is certainly blank, and resolves to its slot as it is then. */
function initialise(
  { module, key: place, slot }: ChosenSlot,
  label: string,
  pin: string,
  notes: ProvisioningNotes,
): Promise<Slot> {
  return module.exclusively(async () => {
    if (await provision(module, slot, { notes, place, label, pin })) return module.call('slot', slot.handle);
    throw new Fault(
      'InvalidInput',
      'the token is not certainly blank, so it is left alone; `pin unblock` sets a PIN and keeps its objects',
    );
  });
}

export async function init(globals: Globals, soPinFile: string, label: string | undefined): Promise<void> {
  const { module: library, token, pinFile } = globals;
  if (!library) throw new Fault('InvalidInput', 'init needs --module; in a cluster, set pkcs11.autoProvision');
  const { current } = await directPin(pinFile, askNewPin);
  const blank = await chooseSlot(library, token, 'token without a PIN', ({ pinSet }) => !pinSet);
  const slot = await initialise(blank, label ?? DEFAULT_LABEL, current, notesIn(soPinFile)).finally(blank.close);
  const { serial } = slot;
  if (label !== undefined && label !== PICO_LABEL && mayBePicoHsm(slot))
    warn(
      `--label was not used, since every Pico HSM is labelled "${PICO_LABEL}"; name this one with --token ${serial}`,
    );
  await print(
    globals,
    { serial },
    `token ${serial} is initialised; keep ${soPinFile === '-' ? 'the SO-PIN' : soPinFile} safe, since only it can unblock the token`,
  );
}
