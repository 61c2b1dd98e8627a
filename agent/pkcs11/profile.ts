import type { Capacity } from '../../api/kinds/hsm-device.ts';
import type { Slot } from './types.ts';

export interface Limits {
  objects: number;
  bytes: number;
  objectBytes: number;
}

/** What is known of a kind of token that PKCS#11 does not tell. */
export interface Profile {
  limits: Limits;
  /** The module answers reads from its own memory, so only a fresh initialisation shows what is on the token. */
  caches: boolean;
  /** It never gives a destroyed object's handle to a new one, as opencryptoki does. */
  retiresHandles: boolean;
  /** Its flags show every wrong PIN, so clean flags prove that no try was spent. */
  countsTries: boolean;
  /** The return codes that can mean a full token. */
  fullCodes: string[];
}

/** A blank Pico HSM has no certificate yet, so OpenSC shows it with no name at all. Only the card itself can say more. */
export const mayBePicoHsm = ({ manufacturer, label, model, pinSet }: Slot): boolean =>
  /pico ?(hsm|keys)|pol henarejos/i.test(manufacturer) ||
  (model === 'PKCS#15 emulated' && /^Pico-HSM\b/.test(label)) ||
  (model === 'PKCS#15' && !pinSet && manufacturer === '' && label === '');

export const isSmartCardHsm = (slot: Slot): boolean =>
  mayBePicoHsm(slot) ||
  /cardcontact|nitrokey hsm/i.test(slot.manufacturer) ||
  (slot.model === 'PKCS#15 emulated' && /^SmartCard-HSM\b|\(UserPIN\)$/.test(slot.label));

// OpenSC shows 128 objects of all kinds, and pretends to create more. One is its own, and ECDH needs one for its result.
// The card has 76 KB, shared with its certificates.
// A Pico HSM's buffer has 2,048 bytes, and OpenSC reports success for a file that it cut short.
export const SMARTCARD_HSM: Limits = { objects: 126, bytes: 70_000, objectBytes: 1900 };
export const OPENCRYPTOKI: Limits = { objects: 2048, bytes: Infinity, objectBytes: 256 * 1024 };
export const UNKNOWN: Limits = { objects: Infinity, bytes: Infinity, objectBytes: 256 * 1024 };

export function profileOf(moduleMaker: string, slot: Slot, override: Capacity): Profile {
  const openSc = moduleMaker.startsWith('OpenSC');
  const openCryptoki = moduleMaker === 'IBM';
  const softHsm = moduleMaker.startsWith('SoftHSM');
  const card = openSc || isSmartCardHsm(slot);
  const known = card ? SMARTCARD_HSM : openCryptoki ? OPENCRYPTOKI : UNKNOWN;
  return {
    limits: {
      objects: override.objects ?? known.objects,
      bytes: override.bytes ?? known.bytes,
      objectBytes: Math.min(
        override.objectBytes ?? known.objectBytes,
        isSmartCardHsm(slot) ? known.objectBytes : Infinity,
      ),
    },
    // tpm2-pkcs11 reads its database once, and after a destruction may give two objects one handle.
    caches: openSc || moduleMaker.startsWith('tpm2-software'),
    retiresHandles: softHsm,
    countsTries: isSmartCardHsm(slot) || openCryptoki || softHsm,
    fullCodes: ['CKR_DEVICE_MEMORY', 'CKR_HOST_MEMORY', ...(openSc ? ['CKR_GENERAL_ERROR'] : [])],
  };
}
