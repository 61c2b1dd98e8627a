// A FAKE of PKCS#11 tokens and their module, in memory and without timers. It copies the sharp edges of the real ones:
// handles are renumbered at each login, a search without a login finds nothing, and a caching module hides a lost write.
import { createECDH } from 'node:crypto';
import pkcs11 from 'pkcs11js';
import { Driver, returnCodeOf } from '../../agent/pkcs11/driver.ts';
import { Module } from '../../agent/pkcs11/module.ts';
import { TokenError } from '../../agent/pkcs11/operation.ts';
import { perform } from '../../agent/pkcs11/order.ts';

export const FAKE_PIN = 'fake-user-pin';
export const FAKE_SO_PIN = 'fake-so-pin';

/**
 * What can be injected at a call.
 * - `crash`: the worker ends before the call; `crash-after`, after its effect; `torn`, half way through a creation.
 * - `error`: the call fails; `error-after`, although it took effect.
 * - `silent`: a change reports success and is not made, or a search finds nothing, or an object seems to be gone.
 * - `short`: a value is written, or read, cut in half.
 * - `unplug`: the tokens are pulled out before the call, until `present` is set again.
 */
export const FAULTS = ['crash', 'crash-after', 'torn', 'error', 'error-after', 'silent', 'short', 'unplug'];

/** A Pico HSM as OpenSC shows it, and a blank one. Such a token erases itself for any SO-PIN, and a label crashes it. */
export const PICO = {
  isPico: true,
  label: 'Pico-HSM',
  manufacturer: 'Pol Henarejos',
  model: 'PKCS#15 emulated',
  serial: 'ESPICOHSMTR',
};
export const BLANK_PICO = {
  ...PICO,
  label: '',
  manufacturer: '',
  model: 'PKCS#15',
  serial: '',
  pin: null,
  soPin: null,
};

const { CKA_APPLICATION, CKA_CLASS, CKA_EC_POINT, CKA_LABEL, CKA_PRIVATE, CKA_SENSITIVE, CKA_VALUE } = pkcs11;
const SHOWN_BY_OPENSC = 127;

const fail = (code) => {
  throw new Error(code);
};
const handleOf = (number) => Buffer.of(number >>> 24, number >>> 16, number >>> 8, number);
const stored = (value) => (typeof value === 'string' || value instanceof Uint8Array ? Buffer.from(value) : value);
const objectOf = (template) => new Map(template.map(({ type, value }) => [type, stored(value)]));
const same = (a, b) => (Buffer.isBuffer(a) ? a.equals(stored(b)) : a === b);
const half = (bytes) => bytes.subarray(0, bytes.length >> 1);

/** What outlives every process: objects, PINs and their counters. */
export class FakeToken {
  serial = 'FAKE0001';
  label = 'fake';
  manufacturer = 'Fake';
  model = 'Fake';
  description = 'Fake slot';
  initialised = true;
  /** Null on a token whose user PIN has not been set. */
  pin = FAKE_PIN;
  soPin = FAKE_SO_PIN;
  maxTries = 3;
  /** Wrong PINs since the last right one. */
  wrong = { user: 0, so: 0 };
  /** Whether the token's flags tell of them. */
  showsTries = true;
  /** Every user PIN that was checked, in order. */
  offered = [];
  limits = { objects: Infinity, bytes: Infinity };
  present = true;
  writeProtected = false;
  pinExpired = false;
  /** Each object is a map from attribute type to value. */
  objects = new Set();

  constructor(options = {}) {
    Object.assign(this, options);
  }

  /** Adds a data object as another program would. */
  plant(label, value, application = '') {
    const object = objectOf([
      { type: CKA_CLASS, value: pkcs11.CKO_DATA },
      { type: CKA_PRIVATE, value: true },
      { type: CKA_LABEL, value: label },
      { type: CKA_APPLICATION, value: application },
      { type: CKA_VALUE, value },
    ]);
    this.objects.add(object);
    return object;
  }

  labels() {
    return [...this.objects].map((object) => String(object.get(CKA_LABEL) ?? ''));
  }

  /** A separate token in the same state. Objects are never edited, so they are shared. */
  copy() {
    return new FakeToken(
      Object.assign({}, this, { objects: new Set(this.objects), wrong: { ...this.wrong }, offered: [...this.offered] }),
    );
  }

  hasRoomFor(object) {
    if (this.objects.size >= this.limits.objects) return false;
    if (this.limits.bytes === Infinity) return true;
    return (
      [...this.objects, object].reduce((sum, each) => sum + (each.get(CKA_VALUE)?.length ?? 0), 0) <= this.limits.bytes
    );
  }

  verify(user, pin) {
    if (user === 'user' && this.pin === null) fail('CKR_USER_PIN_NOT_INITIALIZED');
    if (this.wrong[user] >= this.maxTries) fail('CKR_PIN_LOCKED');
    if (user === 'user') this.offered.push(pin);
    this.wrong[user] = pin === (user === 'so' ? this.soPin : this.pin) ? 0 : this.wrong[user] + 1;
    if (this.wrong[user] > 0) fail('CKR_PIN_INCORRECT');
  }

  flags() {
    const tries = (wrong, name) => {
      if (wrong === 0 || !this.showsTries) return 0;
      const left = this.maxTries - wrong;
      return pkcs11[`CKF_${name}_PIN_${left <= 0 ? 'LOCKED' : left === 1 ? 'FINAL_TRY' : 'COUNT_LOW'}`];
    };
    return (
      (this.initialised ? pkcs11.CKF_TOKEN_INITIALIZED : 0) |
      (this.pin === null ? 0 : pkcs11.CKF_USER_PIN_INITIALIZED) |
      tries(this.wrong.user, 'USER') |
      tries(this.wrong.so, 'SO')
    );
  }
}

/** One process's view of one token. */
class Attachment {
  user;
  sessions = new Set();
  sessionObjects = new Set();
  #objects = [];
  #handles = new Map();

  constructor(token, caches) {
    this.token = token;
    this.cache = caches ? new Set([...token.objects].slice(0, SHOWN_BY_OPENSC)) : undefined;
  }

  /** The numbers are used again, so a stale handle names another object. */
  logOut() {
    this.user = undefined;
    this.#objects = [];
    this.#handles.clear();
  }

  shows(object) {
    const there = (this.cache ?? this.token.objects).has(object) || this.sessionObjects.has(object);
    return there && this.token.present && (this.user === 'user' || !object.get(CKA_PRIVATE));
  }

  handle(object) {
    if (!this.#handles.has(object)) this.#handles.set(object, this.#objects.push(object));
    return handleOf(this.#handles.get(object));
  }

  object(handle) {
    const object = this.#objects[handle.readUInt32BE() - 1];
    return object && this.shows(object) ? object : fail('CKR_OBJECT_HANDLE_INVALID');
  }
}

/** The module as one process has loaded it. `fault` is the fault of the call under way. */
class FakeCryptoki {
  fault;
  #library;
  #attached;
  #sessions = [];

  constructor(library) {
    this.#library = library;
  }

  C_Initialize() {
    if (this.#attached) fail('CKR_CRYPTOKI_ALREADY_INITIALIZED');
    this.#attached = new Map();
    this.#sessions = [];
  }

  C_Finalize() {
    this.#attached = undefined;
  }

  C_GetInfo() {
    return { manufacturerID: this.#library.maker.padEnd(32) };
  }

  C_GetSlotList() {
    if (this.fault === 'silent') return [];
    return this.#library.tokens.flatMap(({ present }, at) => (present ? [handleOf(at)] : []));
  }

  C_GetSlotInfo(slot) {
    return { slotDescription: this.#slot(slot).token.description.padEnd(64) };
  }

  C_GetTokenInfo(slot) {
    const { token } = this.#slot(slot);
    return {
      label: token.label.padEnd(32),
      manufacturerID: token.manufacturer.padEnd(32),
      model: token.model.padEnd(16),
      serialNumber: token.serial.padEnd(16),
      firmwareVersion: { major: 1, minor: 0 },
      minPinLen: 4,
      maxPinLen: 32,
      flags: token.flags(),
    };
  }

  C_InitToken(slot, soPin, label) {
    const { token, sessions, cache } = this.#slot(slot);
    if (sessions.size > 0) fail('CKR_SESSION_EXISTS');
    if (token.isPico) {
      Object.assign(token, PICO, { soPin, pin: soPin.slice(0, 12), present: false, objects: new Set() });
      return;
    }
    if (token.initialised && token.soPin !== null) token.verify('so', soPin);
    if (this.fault === 'silent') return;
    Object.assign(token, { initialised: true, soPin, pin: null, label: label.trim(), wrong: { user: 0, so: 0 } });
    token.objects.clear();
    cache?.clear();
  }

  C_InitPIN(session, pin) {
    const { token, user } = this.#present(session);
    if (user !== 'so') fail('CKR_USER_NOT_LOGGED_IN');
    if (this.fault === 'silent') return;
    token.pin = pin;
    token.pinExpired = false;
    token.wrong.user = 0;
  }

  C_SetPIN(session, from, to) {
    const { token } = this.#present(session);
    token.verify('user', from);
    if (this.fault !== 'silent') token.pin = to;
  }

  C_OpenSession(slot, flags) {
    if (this.#slot(slot).token.writeProtected && flags & pkcs11.CKF_RW_SESSION) fail('CKR_TOKEN_WRITE_PROTECTED');
    const session = { attachment: this.#slot(slot), found: undefined };
    session.attachment.sessions.add(session);
    return handleOf(this.#sessions.push(session));
  }

  C_CloseSession(handle) {
    const session = this.#session(handle);
    session.attachment.sessions.delete(session);
    if (session.attachment.sessions.size === 0) session.attachment.logOut();
  }

  C_GetSessionInfo(session) {
    const { user, token } = this.#present(session);
    return { state: token.writeProtected ? Number(user === 'user') : ({ user: 3, so: 4 }[user] ?? 2) };
  }

  C_Login(session, type, pin) {
    const attachment = this.#present(session);
    const user = type === pkcs11.CKU_SO ? 'so' : 'user';
    if (attachment.user) fail(`CKR_USER_${attachment.user === user ? '' : 'ANOTHER_'}ALREADY_LOGGED_IN`);
    if (this.fault === 'silent') return;
    attachment.token.verify(user, pin);
    if (user === 'user' && attachment.token.pinExpired) fail('CKR_PIN_EXPIRED');
    attachment.user = user;
  }

  C_Logout(session) {
    this.#present(session).logOut();
  }

  C_CreateObject(session, template) {
    if (this.#present(session).token.writeProtected) fail('CKR_SESSION_READ_ONLY');
    return this.#add(this.#present(session), objectOf(template));
  }

  C_DestroyObject(session, handle) {
    const attachment = this.#session(session).attachment;
    const object = attachment.object(handle);
    attachment.sessionObjects.delete(object);
    attachment.cache?.delete(object);
    if (this.fault !== 'silent') attachment.token.objects.delete(object);
  }

  C_FindObjectsInit(handle, template) {
    const session = this.#session(handle);
    const { attachment } = session;
    if (session.found) fail('CKR_OPERATION_ACTIVE');
    const matches = (object) => template.every(({ type, value }) => same(object.get(type), value));
    const all = this.fault === 'silent' ? [] : [...(attachment.cache ?? attachment.token.objects)];
    session.found = all.filter((object) => attachment.shows(object) && matches(object));
  }

  C_FindObjects(handle, most) {
    const { attachment, found = fail('CKR_OPERATION_NOT_INITIALIZED') } = this.#session(handle);
    if (this.fault === 'silent') found.length = 0;
    if (this.fault === 'short') found.length >>= 1;
    return found.splice(0, most).map((object) => attachment.handle(object));
  }

  C_FindObjectsFinal(handle) {
    this.#session(handle).found = undefined;
  }

  C_GetAttributeValue(session, handle, template) {
    const object = this.#session(session).attachment.object(handle);
    if (this.fault === 'silent') fail('CKR_OBJECT_HANDLE_INVALID');
    return template.map(({ type }) => {
      if (type === CKA_VALUE && object.get(CKA_SENSITIVE)) fail('CKR_ATTRIBUTE_SENSITIVE');
      const value = Buffer.from(object.get(type) ?? fail('CKR_ATTRIBUTE_TYPE_INVALID'));
      return { type, value: this.fault === 'short' && type === CKA_VALUE ? half(value) : value };
    });
  }

  C_GenerateKeyPair(session, _mechanism, publicTemplate, privateTemplate) {
    const attachment = this.#present(session);
    const key = createECDH('prime256v1');
    const point = Buffer.concat([Buffer.of(4, 65), key.generateKeys()]);
    const privateHalf = objectOf(privateTemplate).set(CKA_CLASS, pkcs11.CKO_PRIVATE_KEY);
    const publicHalf = objectOf(publicTemplate).set(CKA_CLASS, pkcs11.CKO_PUBLIC_KEY).set(CKA_EC_POINT, point);
    const privateKey = this.#add(attachment, privateHalf.set(CKA_VALUE, key.getPrivateKey()));
    return { privateKey, publicKey: this.fault === 'torn' ? undefined : this.#add(attachment, publicHalf) };
  }

  C_DeriveKey(session, { parameter }, handle, template) {
    const attachment = this.#present(session);
    const key = createECDH('prime256v1');
    key.setPrivateKey(attachment.object(handle).get(CKA_VALUE));
    const derived = objectOf(template).set(CKA_VALUE, key.computeSecret(parameter.publicData));
    attachment.sessionObjects.add(derived);
    return attachment.handle(derived);
  }

  #add(attachment, object) {
    const { token, cache } = attachment;
    if (attachment.user !== 'user') fail('CKR_USER_NOT_LOGGED_IN');
    const fits = token.hasRoomFor(object);
    if (!fits && !cache) fail('CKR_DEVICE_MEMORY');
    const written = new Map(object);
    const isData = object.get(CKA_CLASS) === pkcs11.CKO_DATA;
    if (isData && this.fault === 'short') written.set(CKA_VALUE, half(object.get(CKA_VALUE)));
    if (isData && this.fault === 'torn') {
      for (const type of [CKA_LABEL, CKA_VALUE, CKA_APPLICATION]) written.set(type, Buffer.alloc(0));
    }
    const kept = fits && this.fault !== 'silent';
    const shown = cache && (!kept || this.fault === 'short') ? object : written;
    if (kept) token.objects.add(written);
    if (cache && cache.size < SHOWN_BY_OPENSC) cache.add(shown);
    return attachment.handle(shown);
  }

  #slot(handle) {
    const attached = this.#attached ?? fail('CKR_CRYPTOKI_NOT_INITIALIZED');
    const token = this.#library.tokens[handle.readUInt32BE()] ?? fail('CKR_SLOT_ID_INVALID');
    if (!token.present) fail('CKR_TOKEN_NOT_PRESENT');
    if (!attached.has(token)) attached.set(token, new Attachment(token, this.#library.caches));
    return attached.get(token);
  }

  #session(handle) {
    if (!this.#attached) fail('CKR_CRYPTOKI_NOT_INITIALIZED');
    const session = this.#sessions[handle.readUInt32BE() - 1];
    return session?.attachment.sessions.has(session) ? session : fail('CKR_SESSION_HANDLE_INVALID');
  }

  #present(session) {
    const { attachment } = this.#session(session);
    return attachment.token.present ? attachment : fail('CKR_DEVICE_REMOVED');
  }
}

/** A module and the tokens in its slots, on one node. A token can be in several, as a network HSM is. */
export class FakeLibrary {
  tokens;
  /** The product picks a profile by it: `SoftHSM` counts tries, `OpenSC Project` caches, and others do neither. */
  maker;
  caches;
  /** How many PKCS#11 calls have been made, and how many workers started. */
  calls = 0;
  workers = 0;
  /** Asked at each call, with its name and number. It may give one of FAULTS. */
  onCall;
  /** While true, every worker ends at its first call: the node is down. */
  halted = false;
  #channels = [];

  constructor(tokens = [new FakeToken()], { caches = false, maker = caches ? 'OpenSC Project' : 'SoftHSM' } = {}) {
    Object.assign(this, { tokens, caches, maker });
  }

  /** Injects a fault at the `nth` call from now, counted from 1. */
  inject(nth, fault) {
    const at = this.calls + nth;
    this.onCall = (_name, number) => (number === at ? fault : undefined);
  }

  /** Ends every worker. The tokens keep what was written. */
  crash() {
    for (const channel of this.#channels.splice(0)) channel.alive = false;
  }

  module(name = 'fake') {
    return new Module(name, () => this.connect());
  }

  /** A new worker: the real Driver on the fake module, in this process. */
  connect() {
    const channel = {
      alive: true,
      async call(operation, ...args) {
        let outcome;
        try {
          outcome = { result: perform(driver, { operation, args }) };
        } catch (error) {
          if (!returnCodeOf(error)) throw error;
          outcome = { code: returnCodeOf(error) };
        }
        if (!channel.alive) throw new TokenError(operation, 'the worker ended with SIGKILL');
        if ('code' in outcome) throw new TokenError(operation, outcome.code);
        return outcome.result;
      },
      close: async () => void (channel.alive = false),
    };
    const cryptoki = new FakeCryptoki(this);
    const names = Object.getOwnPropertyNames(FakeCryptoki.prototype).filter((name) => name.startsWith('C_'));
    const driver = new Driver(
      Object.fromEntries(names.map((name) => [name, (...args) => this.#call(channel, cryptoki, name, args)])),
    );
    this.workers++;
    this.#channels = [...this.#channels.filter(({ alive }) => alive), channel];
    return channel;
  }

  #call(channel, cryptoki, name, args) {
    if (this.halted) channel.alive = false;
    if (!channel.alive) fail('CKR_FUNCTION_CANCELED');
    this.calls++;
    const fault = this.onCall?.(name, this.calls);
    if (fault === 'unplug') for (const token of this.tokens) token.present = false;
    if (['crash', 'crash-after', 'torn'].includes(fault)) channel.alive = false;
    if (fault === 'crash' || fault === 'error') fail('CKR_DEVICE_ERROR');
    cryptoki.fault = fault;
    const result = cryptoki[name](...args);
    return fault === 'error-after' ? fail('CKR_DEVICE_ERROR') : result;
  }
}
