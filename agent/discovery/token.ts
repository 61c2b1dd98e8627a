import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { Fault, isFault } from '../../api/fault.ts';
import type { Capacity } from '../../api/kinds/hsm-device.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import type { Approval, Place, Remembered } from '../../api/roster.ts';
import type { TokenState } from '../../api/wire/agent.ts';
import { Keyring } from '../envelope/keyring.ts';
import { TokenKey } from '../envelope/token-key.ts';
import type { Handle, Slot } from '../pkcs11/types.ts';
import type { Module } from '../pkcs11/module.ts';
import { profileOf } from '../pkcs11/profile.ts';
import { Session } from '../pkcs11/session.ts';
import { Admission } from '../replication/admission.ts';
import { TokenReplica } from '../replication/token-replica.ts';
import type { Checkpoints } from '../store/disk/checkpoints.ts';
import type { Folders } from '../store/disk/folder.ts';
import { Storage } from '../store/storage.ts';
import type { World } from '../world.ts';
import { LoginGuard } from '../pin/login-guard.ts';
import type { Ledger } from '../pin/ledger.ts';
import { setUserPin } from '../pin/provision.ts';
import { type PinContext, TokenPin } from '../pin/token-pin.ts';

/** A token as discovery found it. */
export interface Found {
  key: string;
  slot: Slot;
  devicePath: string;
  usbSerial?: string;
  /** Its USB device is this agent's alone. */
  claimed?: boolean;
  info?: Record<string, string>;
}

export interface TokenContext extends PinContext {
  node: string;
  ledger: Ledger;
  capacity: Capacity;
  history: number;
  world: World;
  keyLabel?: string;
  /** Where a token that holds nothing keeps its records. Absent without a cluster. */
  startsOn?: Place;
  /** The node's records, if this process has them. */
  folders?: Folders;
  checkpoints?: Checkpoints;
  /** The cluster's note of its pool. Absent without a cluster. */
  remembered?: () => Remembered;
  /** Has the open tokens' `TwinCheck` decide whether the pool may see them. Absent without a pool. */
  screen?: () => void;
  /** Called when the token's state may have changed, with the paths that have. */
  onChange: (token: Token, paths: string[]) => void;
}

export interface Opened {
  tokenReplica: TokenReplica;
  keyring: Keyring;
  storage: Storage;
  session: Session;
}

/** Not `NoToken`, whose advice is to plug the token in or to forget it. */
export const beingOpenedFault = (): Fault =>
  new Fault('LoginPending', 'the token is being opened, which can take a full smart card a minute');

/** By serial number or device path. One that needs help goes before an open one of the same name. */
export function tokensNamed(tokens: Token[], name: string): Token[] {
  const named = tokens.filter((token) => {
    const { serial, devicePath, info } = token.state();
    return [serial, devicePath, info['token-serial']].includes(name);
  });
  const closed = named.filter(({ opened }) => !opened);
  return closed.length > 0 ? closed : named.slice(0, 1);
}

/** One token on this node: open, or closed with a fault that says why. */
export class Token {
  readonly serial: string;
  readonly devicePath: string;
  readonly ledgerKey: string;
  readonly key: TokenKey;
  fault: Fault | undefined = beingOpenedFault();
  syncError: Fault | undefined;
  /** Its flags, as its module last listed them. */
  tries: Slot['tries'] | undefined;
  readonly #found: Found;
  readonly #foundAt = timestampOf(new Date());
  readonly #context: TokenContext;
  readonly #session: Session;
  readonly #loginGuard: LoginGuard;
  readonly #pin: TokenPin;
  readonly #admission: Admission;
  readonly #queue = pLimit(1);
  #opened: Opened | undefined;
  #id = '';

  constructor(module: Module, found: Found, context: TokenContext) {
    const { slot, usbSerial, key } = found;
    this.serial = usbSerial ?? slot.serial;
    this.devicePath = found.devicePath;
    this.ledgerKey = createHash('sha256').update(`${slot.manufacturer}|${this.serial}`).digest('hex').slice(0, 24);
    this.#found = found;
    this.#context = context;
    const profile = profileOf(module.manufacturer, slot, context.capacity);
    this.#loginGuard = new LoginGuard({
      module,
      ledger: context.ledger,
      key: this.ledgerKey,
      alone: context.guest,
      place: `${context.node}|${key}`,
      serial: this.serial,
      id: () => this.#id,
      countsTries: profile.countsTries,
      pins: context.pins,
      pool: context.poolPins,
      pinsOnNode: context.pinsOnNode,
      now: () => context.world.now(),
    });
    this.#session = new Session(module, key, slot, profile, (at, handle) => this.#logIn(at, handle));
    this.key = new TokenKey(this.#session, context.keyLabel);
    this.#admission = new Admission(this.#session, this.key, this.serial, () => context.remembered?.());
    const { serial, ledgerKey } = this;
    this.#pin = new TokenPin({ serial, ledgerKey, guard: this.#loginGuard, session: this.#session, context });
  }

  /** Nothing once its records have moved, until the next `tend`. */
  get opened(): Opened | undefined {
    return this.#opened?.storage.store.isClosed ? undefined : this.#opened;
  }

  /** The PIN that it has, while it is open. */
  get provenPin(): string | undefined {
    return this.opened && this.#loginGuard.proven;
  }

  /** The fingerprint of its key, unless it has failed to prove that. */
  get provenKey(): string | undefined {
    return this.#admission.key;
  }

  get isChangingPin(): boolean {
    return this.#pin.isChanging;
  }

  /** Opens the token, or checks that it is still open. `identify` gives it an id if it has none. */
  tend(identify: boolean): Promise<void> {
    return this.#queue(() => this.#tend(identify));
  }

  async close(): Promise<void> {
    this.#forget();
    await this.#queue(() => this.#session.close());
  }

  /** On a person's word, spends a try on the current PIN. */
  retryPin(lastTry: boolean, identify: boolean): Promise<void> {
    const tend = (): Promise<void> => this.#tend(identify);
    return this.#queue(() => (this.opened ? tend() : this.#loginGuard.permitting(lastTry, tend)));
  }

  /** On a person's word, logs in to a token that is not approved, and has it make and prove its key. */
  examine(): Promise<Approval> {
    return this.#queue(async () => {
      this.#admission.isExamining = true;
      try {
        // `pin retry` cannot lift an earlier refusal, since it offers no PIN to such a token.
        await this.#loginGuard.permitting(false, () => this.#session.check());
        const { keyring, storage } = await this.#open(false);
        await keyring.ensureKey().finally(() => storage.close());
        this.key.requireRecipient();
        await this.#session.exclusively(() => this.#admission.requireProven());
        const { key } = this.#admission;
        if (!key)
          throw new Fault('NotApproved', `token ${this.serial} lacks the private half of the key that it shows`);
        return { serial: this.serial, key };
      } finally {
        this.#admission.isExamining = false;
      }
    });
  }

  /** Resets the user PIN to the current one. */
  unblock(soPin: string, identify: boolean): Promise<void> {
    return this.#queue(async () => {
      if (this.opened) throw new Fault('InvalidInput', `token ${this.serial} is open, and needs no unblocking`);
      this.#admission.requireInvited();
      const { module } = this.#session;
      const pin = this.#context.pins().current;
      await this.#session.close();
      await module.exclusively(async () => setUserPin(module, await this.#session.locate(), soPin, pin));
      await this.#loginGuard.permitting(false, () => this.#tend(identify));
    });
  }

  state(): TokenState {
    const { slot } = this.#session;
    const { label, manufacturer, model, firmware, moduleSerial: serial = slot.serial } = slot;
    const { tokenReplica, keyring, storage } = this.opened ?? {};
    const pin = this.#pin.state(tokenReplica?.membership ?? this.fault);
    return {
      serial: this.serial,
      devicePath: this.devicePath,
      info: { label, manufacturer, model, firmware, 'token-serial': serial, ...this.#found.info },
      foundAt: this.#foundAt,
      ...pin,
      tries: this.tries,
      fault: tokenReplica ? undefined : (this.fault ?? beingOpenedFault()).toJSON(),
      membership: tokenReplica?.membership,
      usage: tokenReplica?.store.usage(),
      damaged: tokenReplica?.store.damaged().slice(0, 20),
      conflicts: tokenReplica?.store.conflicts().slice(0, 20),
      syncError: tokenReplica && (this.syncError?.message ?? pin.syncError),
      outOfRoom: (tokenReplica && this.syncError?.reason === 'NoRoom') || undefined,
      records: storage?.state,
      key: tokenReplica && this.provenKey,
      recipient: keyring?.recipient,
      identities: keyring?.identities,
      generations: keyring?.generations,
      ...tokenReplica?.twinCheck.state,
    };
  }

  async #tend(identify: boolean): Promise<void> {
    try {
      await this.#requireAdmitted();
      await this.opened?.storage.disk?.check(true).catch(() => this.#forget());
      const { tokenReplica } = (this.#opened = this.opened ?? (await this.#open(identify)));
      this.#id = tokenReplica.membership.id;
      this.#context.screen?.();
      // PINs are on record by id, where a copy's would pass for the member's.
      if (!tokenReplica.twinCheck.isWithheld) await this.#pin.tend(tokenReplica.membership);
      this.fault = undefined;
    } catch (error) {
      this.#forget();
      this.fault = Fault.from(error);
      if (isFault(error, 'NotApproved', 'Revoked') && this.#session.isConnected) await this.#session.close();
      throw error;
    } finally {
      this.#context.onChange(this, []);
    }
  }

  /** Another token may have taken this one's place since the last login. */
  async #logIn(slot: Slot, session: Handle): Promise<void> {
    const before = this.key.fingerprint;
    this.#admission.requireInvited();
    await this.#loginGuard.login(slot, session);
    await this.#admission.requireProven();
    if (!this.opened?.storage.disk) return;
    await this.key.read();
    if (this.key.fingerprint !== before) this.#forget();
  }

  /** The pool may have revoked a token since this one was logged in to. */
  async #requireAdmitted(): Promise<void> {
    this.#admission.requireInvited();
    await this.#session.check();
    if (this.#admission.needsProof) await this.#session.exclusively(() => this.#admission.requireProven());
  }

  /** Work that is under way must not write behind the back of whatever opens the token next. */
  #forget(): void {
    this.#opened?.storage.close();
    this.#opened = undefined;
  }

  async #open(identify: boolean): Promise<Opened> {
    const { node, history, world, startsOn, folders, checkpoints, onChange } = this.#context;
    const storage: Storage = new Storage({
      session: this.#session,
      key: this.key,
      claimed: this.#found.claimed,
      node,
      history,
      world,
      startsOn,
      folders,
      checkpoints,
      onChange: (paths) => this.#opened?.storage === storage && onChange(this, paths),
    });
    this.#forget();
    await storage.open();
    const tokenReplica = new TokenReplica(storage, world);
    if (!this.#admission.isExamining) await this.#pin.requireMemberIfPinIsOld(tokenReplica.membership);
    if (identify) await tokenReplica.identify(this.serial);
    return { tokenReplica, keyring: new Keyring(this.key, storage.store, world), storage, session: this.#session };
  }
}
