import { randomBytes } from 'node:crypto';
import { Fault, isFault } from '../../api/fault.ts';
import type { CardKind } from '../pkcs11/blank-pico.ts';
import type { Slot } from '../pkcs11/types.ts';
import type { Module } from '../pkcs11/module.ts';
import { failedWith } from '../pkcs11/operation.ts';
import { isSmartCardHsm, mayBePicoHsm } from '../pkcs11/profile.ts';
import { slotKey } from '../pkcs11/session.ts';
import { lengthRule } from './login-guard.ts';

/** Keeps the SO-PIN, and notes of provisioning under way, where a crash cannot lose them. */
export interface ProvisioningNotes {
  soPin(): string | undefined;
  isProvisioning(place: string): boolean;
  /** Resolves to the SO-PIN, made now if there is none, once it and the note are stored. */
  beginProvisioning(place: string): Promise<string>;
  endProvisioning(place: string): Promise<void>;
}

/** A SmartCard-HSM's SO-PIN is 16 hexadecimal digits. */
export const newSoPin = (): string => randomBytes(8).toString('hex');

async function inSession<T>(module: Module, slot: Slot, work: (session: string) => Promise<T>): Promise<T> {
  const session = await module.call('open', slot.handle);
  try {
    return await work(session);
  } finally {
    await module.call('close', session).catch(() => undefined);
  }
}

function requireLength(slot: Slot, pin: string): void {
  const rule = lengthRule(slot, pin);
  if (rule) throw new Fault('InvalidInput', `token ${slot.serial} ${rule}; choose another PIN`);
}

/** Sets the user PIN with the SO-PIN, which unblocks the token and keeps its objects. */
export async function setUserPin(module: Module, slot: Slot, soPin: string, pin: string): Promise<void> {
  requireLength(slot, pin);
  const { soTries } = await module.call('slot', slot.handle);
  if (soTries === 'final' || soTries === 'locked') {
    throw new Fault(
      'PinLocked',
      `the SO-PIN of token ${slot.serial} has at most one try left; use the vendor's own tool`,
    );
  }
  const refused =
    (...codes: string[]) =>
    (error: unknown): never => {
      if (!failedWith(error, ...codes)) throw error;
      throw new Fault('PinRefused', `token ${slot.serial} refused the SO-PIN; give the right one with --so-pin-file`);
    };
  await inSession(module, slot, async (session) => {
    await module
      .call('login', session, 'so', soPin)
      .catch(refused('CKR_PIN_INCORRECT', 'CKR_PIN_LEN_RANGE', 'CKR_ARGUMENTS_BAD'));
    // A SmartCard-HSM is shown the SO-PIN only now.
    await module.call('initPin', session, pin).catch(refused('CKR_PIN_INCORRECT'));
  });
}

/** A new SmartCard-HSM calls itself initialised. Only its missing user PIN, and its emptiness, say that it is blank. */
async function isCertainlyBlank(module: Module, slot: Slot): Promise<boolean> {
  // opencryptoki comes with an SO-PIN of its own, and each attempt to initialise it with another costs a try.
  // A blank SoftHSM calls its SO-PIN locked.
  if (slot.pinSet || slot.soTries === 'low' || slot.soTries === 'final') return false;
  if (!slot.initialised) return true;
  if (!isSmartCardHsm(slot) || slot.tries !== 'clean' || slot.soTries !== 'clean') return false;
  return inSession(module, slot, async (session) => (await module.call('find', session, 'everything')).length === 0);
}

/** A fresh initialisation of the module may have given a slot's handle to another token. */
function requireSame(listed: Slot, now: Slot | undefined): void {
  if (!now || slotKey(now) !== slotKey(listed)) throw new Fault('NoToken', `token ${listed.serial} has moved`);
}

export interface Provisioning {
  notes: ProvisioningNotes;
  place: string;
  /** Every Pico HSM keeps PICO_LABEL instead. */
  label: string;
  /** Whether the token would be of no use with another label. */
  needsLabel?: boolean;
  pin: string;
}

export const PICO_LABEL = 'Pico-HSM';
/** What OpenSC allows of an initialised card. Of a blank one it says 4 to 8. */
const PICO_PIN_LENGTHS = { minPinLength: 6, maxPinLength: 15 };

function leftAlone(kind: CardKind): Fault {
  return kind === 'usedPico'
    ? new Fault(
        'TokenBlank',
        'this Pico HSM showed no PIN but has been initialised before, so it is left alone; plug it in again, and if it ' +
          'still shows none and holds nothing that you need, erase it with `sc-hsm-tool --initialize`, without --label',
      )
    : new Fault(
        'NoToken',
        'the card could not be asked whether it is blank, so it is left alone; plug it in again, and use OpenSC as its module',
      );
}

function requirePicoSoPin(soPin: string | undefined): void {
  if (soPin !== undefined && !/^[0-9a-f]{16}$/i.test(soPin))
    throw new Fault(
      'InvalidInput',
      "a Pico HSM's SO-PIN must be 16 hexadecimal digits; `openssl rand -hex 8` makes one",
    );
}

/** One command sets both PINs, so a crash leaves nothing to finish, and no note is kept. */
async function provisionPico(module: Module, slot: Slot, provisioning: Provisioning): Promise<void> {
  const { notes, place, label, needsLabel, pin } = provisioning;
  if (needsLabel && label !== PICO_LABEL) {
    throw new Fault(
      'TokenBlank',
      `this blank Pico HSM cannot be labelled "${label}", since every one is "${PICO_LABEL}"; remove pkcs11.tokenLabel, ` +
        'and choose among cards with discovery.usb.serialNumber',
    );
  }
  const rule = lengthRule({ ...slot, ...PICO_PIN_LENGTHS }, pin);
  if (rule) throw new Fault('InvalidInput', `a Pico HSM's PIN ${rule}; choose another PIN`);
  requirePicoSoPin(notes.soPin());
  const soPin = await notes.beginProvisioning(place);
  await notes.endProvisioning(place);
  requirePicoSoPin(soPin);
  const outcome = await module.call('initialiseBlankPico', soPin, pin);
  // OpenSC still holds what it saw of the card before.
  await module.reinitialise();
  if (outcome !== 'initialised') throw leftAlone(outcome);
}

/** Initialises a blank token, or finishes what a crash interrupted. It resolves to whether it did either. */
export async function provision(module: Module, listed: Slot, provisioning: Provisioning): Promise<boolean> {
  const slot = await module.call('slot', listed.handle);
  requireSame(listed, slot);
  if (slot.pinSet && mayBePicoHsm(slot)) {
    // Any note is about another token, and this one is not to be offered the SO-PIN.
    await provisioning.notes.endProvisioning(provisioning.place);
    return false;
  }
  if (!slot.pinSet && (mayBePicoHsm(slot) || module.manufacturer.startsWith('OpenSC'))) {
    const kind = await module.call('kindOfCard');
    if (kind === 'blankPico') return provisionPico(module, slot, provisioning).then(() => true);
    if (kind !== 'other') throw leftAlone(kind);
    if (mayBePicoHsm(slot)) return false;
  }
  return provisionThroughModule(module, slot, provisioning);
}

async function provisionThroughModule(module: Module, slot: Slot, provisioning: Provisioning): Promise<boolean> {
  const { notes, place, label, pin } = provisioning;
  const blank = await isCertainlyBlank(module, slot);
  const interrupted =
    notes.isProvisioning(place) && slot.label.startsWith(label.slice(0, 22)) && slot.soTries === 'clean';
  if (!blank && !interrupted) return false;
  requireLength(slot, pin);
  const soPin = await notes.beginProvisioning(place);
  if (blank) await module.call('initToken', slot.handle, soPin, label);
  if (blank && isSmartCardHsm(slot)) {
    // Newer releases of OpenSC drop a card's slot once they have initialised it.
    await module.reinitialise();
    requireSame(
      slot,
      (await module.call('slots')).find(({ handle }) => handle === slot.handle),
    );
  }
  try {
    await setUserPin(module, slot, soPin, pin);
  } catch (error) {
    if (blank || !isFault(error, 'PinRefused')) throw error;
    // The note was about another token. Without it, this one is never offered the SO-PIN again.
    await notes.endProvisioning(place);
    return false;
  }
  await notes.endProvisioning(place);
  return true;
}

/** An attempt may cost most tokens a try of the SO-PIN. It costs a Pico HSM nothing, unless the card itself refused. */
export const isWorthRepeating = (slot: Slot, fault: Fault): boolean =>
  mayBePicoHsm(slot)
    ? !isFault(fault, 'TokenBlank') && !failedWith(fault, 'CKR_DEVICE_ERROR')
    : !isFault(fault, 'TokenFailed', 'PinRefused');
