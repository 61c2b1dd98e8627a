import { randomInt } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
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
import { directPin, pinFromFile, warnIfGuessable } from './input/pin.ts';
import { print, warn } from './output.ts';
import type { Globals } from './plugin.ts';
import { chooseSlot, type ChosenSlot } from './backend/direct-token.ts';

const DEFAULT_LABEL = 'hsm-secrets';

/** With no characters that look alike. Fifteen, which is all that a SmartCard-HSM takes, hold 87 bits. */
const PIN_ALPHABET = 'abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789';
const PIN_LENGTH = 15;

function newPin({ minPinLength, maxPinLength }: Slot): string {
  const length = Math.min(Math.max(PIN_LENGTH, minPinLength), maxPinLength || Infinity, 64);
  return Array.from({ length }, () => PIN_ALPHABET[randomInt(PIN_ALPHABET.length)]).join('');
}

/** Where the PIN is, unless it comes from HSM_PIN. */
function pinFileOf({ pinFile }: Globals, soPinFile: string): string | undefined {
  if (pinFile || process.env['HSM_PIN']) return pinFile;
  const file = join(dirname(soPinFile), 'pin.txt');
  if (file !== join(soPinFile)) return file;
  throw new Fault('InvalidInput', `the PIN would be saved in ${file} too; name another file with --pin-file`);
}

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
  const { module: library, token } = globals;
  if (!library) throw new Fault('InvalidInput', 'init needs --module; in a cluster, set pkcs11.autoProvision');
  const pinFile = pinFileOf(globals, soPinFile);
  const newFile = pinFile !== undefined && pinFile !== '-' && !existsSync(pinFile) ? pinFile : undefined;
  const given = newFile ? undefined : (await directPin(pinFile)).current;
  const blank = await chooseSlot(library, token, 'token without a PIN', ({ pinSet }) => !pinSet);
  const pin = given ?? newPin(blank.slot);
  let slot: Slot;
  try {
    if (newFile) writeWhole(newFile, `${pin}\n`);
    slot = await initialise(blank, label ?? DEFAULT_LABEL, pin, notesIn(soPinFile));
  } finally {
    await blank.close();
  }
  const { serial } = slot;
  if (given && mayBePicoHsm(slot)) warnIfGuessable(given);
  if (label !== undefined && label !== PICO_LABEL && mayBePicoHsm(slot))
    warn(
      `--label was not used, since every Pico HSM is labelled "${PICO_LABEL}"; name this one with --token ${serial}`,
    );
  await print(
    globals,
    { serial },
    `token ${serial} is initialised${pinFile && pinFile !== '-' ? `, with the PIN in ${pinFile}` : ''}; keep ${soPinFile === '-' ? 'the SO-PIN' : soPinFile} safe, since only it can unblock the token`,
  );
}
