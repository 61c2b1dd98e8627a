import type { PKCS11 } from 'pkcs11js';

/** The application attribute of our data objects. */
export const APPLICATION = 'hsm-secrets';

/** The part of PKCS#11 that is used. */
export type Cryptoki = Pick<
  PKCS11,
  | 'C_Initialize'
  | 'C_Finalize'
  | 'C_GetInfo'
  | 'C_GetSlotList'
  | 'C_GetSlotInfo'
  | 'C_GetTokenInfo'
  | 'C_InitToken'
  | 'C_InitPIN'
  | 'C_SetPIN'
  | 'C_OpenSession'
  | 'C_CloseSession'
  | 'C_GetSessionInfo'
  | 'C_Login'
  | 'C_Logout'
  | 'C_CreateObject'
  | 'C_DestroyObject'
  | 'C_FindObjectsInit'
  | 'C_FindObjects'
  | 'C_FindObjectsFinal'
  | 'C_GetAttributeValue'
  | 'C_GenerateKeyPair'
  | 'C_DeriveKey'
  | 'C_SignInit'
  | 'C_Sign'
>;

/** A slot, session or object, as the hexadecimal form of its handle. */
export type Handle = string;

export interface Slot {
  handle: Handle;
  description: string;
  label: string;
  manufacturer: string;
  model: string;
  serial: string;
  firmware: string;
  initialised: boolean;
  pinSet: boolean;
  /** What the token's flags say of wrong PINs since the last right one. */
  tries: 'clean' | 'low' | 'final' | 'locked';
  soTries: 'clean' | 'low' | 'final' | 'locked';
  minPinLength: number;
  maxPinLength: number;
  /** What the module gave, where `serial` is the USB serial number because all tokens of the kind share that. */
  moduleSerial?: string;
  /** The full name of a smart card's reader. `description` is cut at 64 characters. */
  reader?: string;
  /** The driver checks each write against the token itself, so the module's cache need not be dropped to see it. */
  verified?: boolean;
}

export interface ModuleInfo {
  manufacturer: string;
}

export interface DataObject {
  label: string;
  application: string;
}

/** Null for an object that is gone, or was never completed. `unreadable` for one that is there, and gives an error. */
export type Value = Buffer | 'unreadable' | null;
