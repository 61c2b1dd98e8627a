import { randomBytes } from 'node:crypto';
import { Fault, isFault } from '../../api/fault.ts';
import type { Slot } from '../pkcs11/driver.ts';
import type { Module } from '../pkcs11/module.ts';
import { failedWith } from '../pkcs11/operation.ts';
import { isSmartCardHsm } from '../pkcs11/profile.ts';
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

/** A new Pico HSM calls itself initialised. Only its missing user PIN, and its emptiness, say that it is blank. */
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
  label: string;
  pin: string;
}

/** Initialises a blank token, or finishes what a crash interrupted. It resolves to whether it did either. */
export async function provision(
  module: Module,
  listed: Slot,
  { notes, place, label, pin }: Provisioning,
): Promise<boolean> {
  const slot = await module.call('slot', listed.handle);
  requireSame(listed, slot);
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
      listed,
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
