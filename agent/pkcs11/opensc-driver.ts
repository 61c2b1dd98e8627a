import { type CardKind, initialiseBlankPico, kindOfCard } from './blank-pico.ts';
import { CardFiles } from './card-files.ts';
import { CardVerifier } from './card-verifier.ts';
import { Driver } from './driver.ts';
import { configureOpenSc } from './opensc-config.ts';
import { type CardConnection, connectCard, listReaders } from './pcsc.ts';
import { isSmartCardHsm } from './profile.ts';
import { stableName, usbSerialIn } from './reader-name.ts';
import type { Cryptoki, Handle, ModuleInfo, Slot } from './types.ts';

/** How long an idle card goes unasked. Its removal or reset shows at once, since pcscd knows of those. */
const STATUS_MS = 30_000;
const SAMPLE_MS = 60_000;
/** What every Pico HSM gives as its serial number, and what a blank one does. */
const SHARED_SERIAL = /^(ESPICOHSM.*)?$/;

/** The only card that this process sees, and a second connection to it beside OpenSC's. */
interface Card {
  reader: string;
  connection: CardConnection;
  /** Only for a SmartCard-HSM. */
  verifier?: CardVerifier;
  logins: number;
  listed?: { slots: Slot[]; at: number };
  confirmedAt: number;
  sampledAt: number;
  initialisedAt: number;
}

const isRecent = (at: number, ms = STATUS_MS): boolean => performance.now() - at < ms;

/** OpenSC, confined to some readers. With one SmartCard-HSM among them, each write is verified against the card. */
export class OpenScDriver extends Driver {
  readonly #readers: string[] | undefined;
  #slots: Handle[] = [];
  #card: Card | undefined;

  /** `readers` are full or stable names. Without them, it sees every reader. */
  constructor(api: Cryptoki, readers: string[] | undefined) {
    super(api);
    this.#readers = readers;
  }

  override async initialise(): Promise<ModuleInfo> {
    const readers = await listReaders();
    const own = readers.filter(
      ({ name }) => this.#readers?.some((each) => [name, stableName(name)].includes(each)) ?? true,
    );
    const others = readers.filter((reader) => !own.includes(reader));
    configureOpenSc(
      own.map(({ name }) => name),
      others.map(({ name }) => name),
    );
    const info = await super.initialise();
    // Listing the slots again would make OpenSC take up each reader that is plugged in later.
    this.#slots = super.slotHandles();
    const now = await listReaders();
    const isNew = now.some(({ name }) => readers.every((reader) => reader.name !== name));
    if (isNew) return this.initialise();
    const [only, another] = now.filter(({ name, hasCard }) => hasCard && own.some((reader) => reader.name === name));
    if (only && !another) this.#connect(only.name);
    return info;
  }

  override finalise(): void {
    this.#card?.connection.close();
    this.#card = undefined;
    super.finalise();
  }

  override slotHandles(): Handle[] {
    return this.#slots;
  }

  override slots(): Slot[] {
    const card = this.#card;
    if (!card?.connection.isLive()) return super.slots();
    // A card that is still logged in has had no wrong PIN, so its flags are as they were.
    if (!card.listed || !isRecent(Math.max(card.listed.at, card.confirmedAt)))
      card.listed = { slots: super.slots(), at: performance.now() };
    return card.listed.slots;
  }

  override slot(handle: Handle): Slot {
    const [slot, card] = [super.slot(handle), this.#card];
    if (!card) return slot;
    const serial = (SHARED_SERIAL.test(slot.serial) && usbSerialIn(card.reader)) || slot.serial;
    return { ...slot, serial, moduleSerial: slot.serial, reader: card.reader, verified: card.verifier !== undefined };
  }

  /** Another program may initialise a blank card, or one that OpenSC could not read. */
  override listsCurrentSlots(): boolean {
    const card = this.#card;
    if (!card?.connection.isLive()) return false;
    return isRecent(card.initialisedAt) || this.slots().some(({ pinSet, label }) => pinSet && label !== '');
  }

  override isCurrent(): boolean {
    const card = this.#card;
    if (!card?.verifier || !card.connection.isLive()) return false;
    if (!isRecent(card.sampledAt, SAMPLE_MS)) {
      card.verifier.sample();
      card.sampledAt = performance.now();
    }
    if (!card.verifier.isCurrent()) return false;
    card.confirmedAt = performance.now();
    return true;
  }

  override kindOfCard(): CardKind {
    return this.#card ? kindOfCard(this.#card.connection) : 'unknown';
  }

  override initialiseBlankPico(soPin: string, pin: string): CardKind | 'initialised' {
    return this.#card ? initialiseBlankPico(this.#card.connection, soPin, pin) : 'unknown';
  }

  override login(session: Handle, user: 'user' | 'so', pin: string): void {
    this.#forgetPinStatus();
    // Another program may have had the card while this one was logged out.
    if (this.#card && this.#card.logins++ > 0) this.#card.verifier?.outdate();
    super.login(session, user, pin);
  }

  override setPin(session: Handle, from: string, to: string): void {
    this.#forgetPinStatus();
    super.setPin(session, from, to);
  }

  override confirm(slot: Handle, session: Handle): void {
    const card = this.#card;
    if (!card?.verifier) return super.confirm(slot, session);
    if (!card.connection.isLive()) throw new Error('CKR_DEVICE_REMOVED');
    if (isRecent(card.confirmedAt)) return;
    if (!card.verifier.isLoggedIn()) throw new Error('CKR_USER_NOT_LOGGED_IN');
    card.confirmedAt = performance.now();
  }

  override find(session: Handle, what: 'data' | 'keys' | 'everything'): Handle[] {
    const found = super.find(session, what);
    const labelled = (): [Handle, string][] =>
      found.map((handle) => [handle, this.describe(session, [handle])[0]?.label ?? '']);
    if (what === 'data') this.#card?.verifier?.learn(labelled);
    return found;
  }

  override create(session: Handle, label: string, value: Buffer): Handle {
    const verifier = this.#card?.verifier;
    if (!verifier) return super.create(session, label, value);
    return verifier.create(label, value, () => {
      const handle = super.create(session, label, value);
      return this.describe(session, [handle])[0]?.label === label ? handle : null;
    });
  }

  override destroy(session: Handle, object: Handle): void {
    const destroy = (): void => super.destroy(session, object);
    return this.#card?.verifier ? this.#card.verifier.destroy(object, destroy) : destroy();
  }

  /** A key's files are not verified one by one. It is made once, so the card is read again. */
  override generateKeyPair(session: Handle, id: Buffer, signingLabel?: string): void {
    this.#card?.verifier?.outdate();
    super.generateKeyPair(session, id, signingLabel);
  }

  #connect(reader: string): void {
    const connection = connectCard(reader);
    if (!connection) return;
    this.#card = {
      reader,
      connection,
      logins: 0,
      confirmedAt: -Infinity,
      sampledAt: -Infinity,
      initialisedAt: performance.now(),
    };
    try {
      if (super.slots().some(isSmartCardHsm)) this.#card.verifier = new CardVerifier(new CardFiles(connection));
    } catch {
      // A reader that passes no extended commands on. The store then verifies by reading the whole card again.
    }
  }

  #forgetPinStatus(): void {
    if (this.#card) Object.assign(this.#card, { listed: undefined, confirmedAt: -Infinity });
  }
}
