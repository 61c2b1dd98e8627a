import pkcs11 from 'pkcs11js';
import type { CardKind } from './blank-pico.ts';
import { numberOf, slotOf } from './slot.ts';
import { paddedLabel, unpadded } from './token-text.ts';
import {
  APPLICATION,
  type Cryptoki,
  type DataObject,
  type Handle,
  type ModuleInfo,
  type Slot,
  type Value,
} from './types.ts';

const KEY_LABEL = 'hsm-secrets-envelope-1';
/** CKS_RO_USER_FUNCTIONS and CKS_RW_USER_FUNCTIONS. */
const LOGGED_IN = [1, 3];
/** What modules say of one bad object, and unhappily of much else. */
const UNREADABLE = new Set(['CKR_GENERAL_ERROR', 'CKR_FUNCTION_FAILED', 'CKR_ATTRIBUTE_SENSITIVE']);
/** The second is tpm2-pkcs11's, for objects of every class. */
const GONE = new Set(['CKR_OBJECT_HANDLE_INVALID', 'CKR_KEY_HANDLE_INVALID']);
const P256 = Buffer.from('06082a8648ce3d030107', 'hex');

const bytesOf = (handle: Handle): Buffer => Buffer.from(handle, 'hex');
const handleOf = (bytes: Buffer): Handle => bytes.toString('hex');

/** pkcs11js throws errors of two shapes. Both begin with the code's name. */
export const returnCodeOf = (error: unknown): string | undefined =>
  error instanceof Error ? /^CKR_\w+/.exec(error.message)?.[0] : undefined;

/** The operations of one module. They block, so they run in the worker process. */
export class Driver {
  readonly #api: Cryptoki;
  #initialised = false;

  constructor(api: Cryptoki) {
    this.#api = api;
  }

  /** Initialises the module, afresh if need be, which ends every session and drops its caches. */
  initialise(): ModuleInfo | Promise<ModuleInfo> {
    this.finalise();
    this.#api.C_Initialize();
    this.#initialised = true;
    return { manufacturer: unpadded(this.#api.C_GetInfo().manufacturerID) };
  }

  finalise(): void {
    if (this.#initialised) this.#api.C_Finalize();
    this.#initialised = false;
  }

  slotHandles(): Handle[] {
    return this.#api.C_GetSlotList(true).map(handleOf);
  }

  /** Whether it is known that a fresh initialisation would list the same tokens. */
  listsCurrentSlots(): boolean {
    return false;
  }

  /** Whether it is known that a fresh initialisation would show the same objects. */
  isCurrent(): boolean {
    return false;
  }

  /** The slots whose token answers. One that does not is left out, and hides no other. */
  slots(): Slot[] {
    return this.slotHandles().flatMap((slot) => {
      try {
        return [this.slot(slot)];
      } catch {
        return [];
      }
    });
  }

  slot(handle: Handle): Slot {
    return slotOf(handle, this.#api.C_GetTokenInfo(bytesOf(handle)), this.#api.C_GetSlotInfo(bytesOf(handle)));
  }

  open(slot: Handle): Handle {
    try {
      return handleOf(this.#api.C_OpenSession(bytesOf(slot), pkcs11.CKF_SERIAL_SESSION | pkcs11.CKF_RW_SESSION));
    } catch (error) {
      if (returnCodeOf(error) !== 'CKR_TOKEN_WRITE_PROTECTED') throw error;
      return handleOf(this.#api.C_OpenSession(bytesOf(slot), pkcs11.CKF_SERIAL_SESSION));
    }
  }

  close(session: Handle): void {
    this.#api.C_CloseSession(bytesOf(session));
  }

  login(session: Handle, user: 'user' | 'so', pin: string): void {
    const send = (): void => this.#api.C_Login(bytesOf(session), user === 'so' ? pkcs11.CKU_SO : pkcs11.CKU_USER, pin);
    try {
      send();
    } catch (error) {
      // A session that failed to close keeps its login, and then the token does not look at the PIN.
      if (!returnCodeOf(error)?.endsWith('_ALREADY_LOGGED_IN')) throw error;
      this.#api.C_Logout(bytesOf(session));
      send();
    }
  }

  /** Fails unless the token is there and logged in. Otherwise a search finds nothing, without any error. */
  confirm(slot: Handle, session: Handle): void {
    this.#api.C_GetTokenInfo(bytesOf(slot));
    const { state } = this.#api.C_GetSessionInfo(bytesOf(session));
    if (!LOGGED_IN.includes(numberOf(state))) throw new Error('CKR_USER_NOT_LOGGED_IN');
  }

  initToken(slot: Handle, soPin: string, label: string): void {
    this.#api.C_InitToken(bytesOf(slot), soPin, paddedLabel(label));
  }

  /** What a token that shows no PIN says of itself, past its module. Only OpenSC's driver can ask. */
  kindOfCard(): CardKind {
    return 'unknown';
  }

  initialiseBlankPico(_soPin: string, _pin: string): CardKind | 'initialised' {
    return 'unknown';
  }

  initPin(session: Handle, pin: string): void {
    this.#api.C_InitPIN(bytesOf(session), pin);
  }

  setPin(session: Handle, from: string, to: string): void {
    this.#api.C_SetPIN(bytesOf(session), from, to);
  }

  find(session: Handle, what: 'data' | 'keys' | 'everything'): Handle[] {
    const classes = {
      data: [pkcs11.CKO_DATA],
      keys: [pkcs11.CKO_PRIVATE_KEY, pkcs11.CKO_PUBLIC_KEY, pkcs11.CKO_SECRET_KEY, pkcs11.CKO_CERTIFICATE],
    };
    const wanted = what === 'everything' ? [...classes.data, ...classes.keys] : classes[what];
    return wanted.flatMap((value) => this.#find(session, [{ type: pkcs11.CKA_CLASS, value }]).map(handleOf));
  }

  /** Gives null for an object that is gone, or was never completed. */
  describe(session: Handle, objects: Handle[]): (DataObject | null)[] {
    return objects.map((object) => {
      const read = (...types: number[]): Buffer[] | string => this.#attributes(session, bytesOf(object), types);
      let answer = read(pkcs11.CKA_LABEL, pkcs11.CKA_APPLICATION);
      if (answer === 'CKR_ATTRIBUTE_TYPE_INVALID') answer = read(pkcs11.CKA_LABEL);
      if (typeof answer === 'string') return null;
      const [label = '', application = ''] = answer.map(String);
      return { label, application: unpadded(application) };
    });
  }

  values(session: Handle, objects: Handle[]): Value[] {
    return objects.map((object) => {
      try {
        return this.#attribute(session, bytesOf(object), pkcs11.CKA_VALUE);
      } catch (error) {
        if (UNREADABLE.has(returnCodeOf(error) ?? '')) return 'unreadable';
        throw error;
      }
    });
  }

  create(session: Handle, label: string, value: Buffer): Handle {
    return handleOf(
      this.#api.C_CreateObject(bytesOf(session), [
        { type: pkcs11.CKA_CLASS, value: pkcs11.CKO_DATA },
        { type: pkcs11.CKA_TOKEN, value: true },
        { type: pkcs11.CKA_PRIVATE, value: true },
        { type: pkcs11.CKA_APPLICATION, value: APPLICATION },
        { type: pkcs11.CKA_VALUE, value },
        { type: pkcs11.CKA_LABEL, value: label },
      ]),
    );
  }

  destroy(session: Handle, object: Handle): void {
    try {
      this.#api.C_DestroyObject(bytesOf(session), bytesOf(object));
    } catch (error) {
      if (!GONE.has(returnCodeOf(error) ?? '')) throw error;
    }
  }

  /** The uncompressed public points of the token's P-256 keys with this label. */
  publicKeys(session: Handle, label = KEY_LABEL): Buffer[] {
    return this.#keyPairs(session, label).map(({ point }) => point);
  }

  /** The envelope key, or with a label a key that only signs. */
  generateKeyPair(session: Handle, id: Buffer, signingLabel?: string): void {
    const shared = [
      { type: pkcs11.CKA_TOKEN, value: true },
      { type: pkcs11.CKA_LABEL, value: signingLabel ?? KEY_LABEL },
      { type: pkcs11.CKA_ID, value: id },
      { type: pkcs11.CKA_DERIVE, value: signingLabel === undefined },
    ];
    this.#api.C_GenerateKeyPair(
      bytesOf(session),
      { mechanism: pkcs11.CKM_EC_KEY_PAIR_GEN },
      [...shared, { type: pkcs11.CKA_EC_PARAMS, value: P256 }],
      [
        ...shared,
        ...(signingLabel === undefined ? [] : [{ type: pkcs11.CKA_SIGN, value: true }]),
        { type: pkcs11.CKA_PRIVATE, value: true },
        { type: pkcs11.CKA_SENSITIVE, value: true },
        { type: pkcs11.CKA_EXTRACTABLE, value: false },
      ],
    );
  }

  /** ECDH between the envelope key whose public point is `own`, and `other`. */
  agree(session: Handle, own: Buffer, other: Buffer, label = KEY_LABEL): Buffer {
    const parameter = { type: pkcs11.CK_PARAMS_EC_DH, kdf: pkcs11.CKD_NULL, publicData: other };
    const derived = this.#api.C_DeriveKey(
      bytesOf(session),
      { mechanism: pkcs11.CKM_ECDH1_DERIVE, parameter },
      this.#privateKey(session, label, own),
      [
        { type: pkcs11.CKA_CLASS, value: pkcs11.CKO_SECRET_KEY },
        { type: pkcs11.CKA_KEY_TYPE, value: pkcs11.CKK_GENERIC_SECRET },
        { type: pkcs11.CKA_TOKEN, value: false },
        { type: pkcs11.CKA_SENSITIVE, value: false },
        { type: pkcs11.CKA_EXTRACTABLE, value: true },
        { type: pkcs11.CKA_VALUE_LEN, value: 32 },
      ],
    );
    const secret = this.#attribute(session, derived, pkcs11.CKA_VALUE);
    this.destroy(session, handleOf(derived));
    if (secret?.length !== 32) throw new Error('CKR_ATTRIBUTE_SENSITIVE');
    return secret;
  }

  /** The two halves of an ECDSA signature, 32 bytes each. */
  sign(session: Handle, label: string, own: Buffer, digest: Buffer): Buffer {
    const key = this.#privateKey(session, label, own);
    this.#api.C_SignInit(bytesOf(session), { mechanism: pkcs11.CKM_ECDSA }, key);
    return this.#api.C_Sign(bytesOf(session), digest, Buffer.alloc(128));
  }

  #privateKey(session: Handle, label: string, own: Buffer): Buffer {
    const pair = this.#keyPairs(session, label).find(({ point }) => point.equals(own));
    if (!pair) throw new Error('CKR_KEY_HANDLE_INVALID');
    return pair.key;
  }

  /** Whole pairs only: a crash while generating can leave one half. */
  #keyPairs(session: Handle, label: string): { key: Buffer; point: Buffer }[] {
    const labelled = [
      { type: pkcs11.CKA_CLASS, value: pkcs11.CKO_PRIVATE_KEY },
      { type: pkcs11.CKA_LABEL, value: label },
    ];
    return this.#find(session, labelled).flatMap((key) => {
      const id = this.#attribute(session, key, pkcs11.CKA_ID);
      if (!id) return [];
      const [half] = this.#find(session, [
        { type: pkcs11.CKA_CLASS, value: pkcs11.CKO_PUBLIC_KEY },
        { type: pkcs11.CKA_ID, value: id },
      ]);
      // The point may be wrapped in a DER octet string.
      const point = half && this.#attribute(session, half, pkcs11.CKA_EC_POINT);
      return point?.length === 65 || point?.length === 67 ? [{ key, point: point.subarray(-65) }] : [];
    });
  }

  #find(session: Handle, template: pkcs11.Template): Buffer[] {
    const found: Buffer[] = [];
    this.#api.C_FindObjectsInit(bytesOf(session), template);
    try {
      for (;;) {
        const batch = this.#api.C_FindObjects(bytesOf(session), 1024);
        if (batch.length === 0) return found;
        found.push(...batch);
      }
    } finally {
      this.#api.C_FindObjectsFinal(bytesOf(session));
    }
  }

  #attribute(session: Handle, object: Buffer, type: number): Buffer | null {
    const answer = this.#attributes(session, object, [type]);
    return typeof answer === 'string' ? null : (answer[0] ?? null);
  }

  /** Gives the return code, where the object or one of the attributes is missing. */
  #attributes(session: Handle, object: Buffer, types: number[]): Buffer[] | string {
    try {
      const template = types.map((type) => ({ type }));
      return this.#api.C_GetAttributeValue(bytesOf(session), object, template).map(({ value }) => value);
    } catch (error) {
      const code = returnCodeOf(error) ?? '';
      if (GONE.has(code) || code === 'CKR_ATTRIBUTE_TYPE_INVALID') return code;
      throw error;
    }
  }
}
