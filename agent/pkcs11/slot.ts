import pkcs11 from 'pkcs11js';
import { unpadded } from './token-text.ts';
import type { Handle, Slot } from './types.ts';

/** pkcs11js gives some integers as bigints, whatever its types say. */
export const numberOf = (value: number | bigint): number => Number(value);

function triesOf(flags: number, [low, final, locked]: [number, number, number]): Slot['tries'] {
  if (flags & locked) return 'locked';
  if (flags & final) return 'final';
  return flags & low ? 'low' : 'clean';
}

export function slotOf(
  handle: Handle,
  { flags, ...token }: pkcs11.TokenInfo,
  { slotDescription }: pkcs11.SlotInfo,
): Slot {
  return {
    handle,
    description: unpadded(slotDescription),
    label: unpadded(token.label),
    manufacturer: unpadded(token.manufacturerID),
    model: unpadded(token.model),
    serial: unpadded(token.serialNumber),
    firmware: `${token.firmwareVersion.major}.${token.firmwareVersion.minor}`,
    initialised: Boolean(flags & pkcs11.CKF_TOKEN_INITIALIZED),
    pinSet: Boolean(flags & pkcs11.CKF_USER_PIN_INITIALIZED),
    tries: triesOf(flags, [pkcs11.CKF_USER_PIN_COUNT_LOW, pkcs11.CKF_USER_PIN_FINAL_TRY, pkcs11.CKF_USER_PIN_LOCKED]),
    soTries: triesOf(flags, [pkcs11.CKF_SO_PIN_COUNT_LOW, pkcs11.CKF_SO_PIN_FINAL_TRY, pkcs11.CKF_SO_PIN_LOCKED]),
    minPinLength: numberOf(token.minPinLen),
    maxPinLength: numberOf(token.maxPinLen),
  };
}
