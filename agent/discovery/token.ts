import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { Fault } from '../../api/fault.ts';
import type { Capacity } from '../../api/kinds/hsm-device.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import type { TokenState } from '../../api/wire/agent.ts';
import { Keyring } from '../envelope/keyring.ts';
import type { Slot } from '../pkcs11/types.ts';
import type { Module } from '../pkcs11/module.ts';
import { profileOf } from '../pkcs11/profile.ts';
import { Session } from '../pkcs11/session.ts';
import { TokenReplica } from '../replication/token-replica.ts';
import { Store } from '../store/store.ts';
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
  /** Has the open tokens' `TwinCheck` decide whether the pool may see them. Absent without a pool. */
  screen?: () => void;
  /** Called when the token's state may have changed, with the paths that have. */
  onChange: (token: Token, paths: string[]) => void;
}

export interface Opened {
  tokenReplica: TokenReplica;
  keyring: Keyring;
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
  opened: Opened | undefined;
  fault: Fault | undefined = beingOpenedFault();
  syncError: string | undefined;
  /** Its flags, as its module last listed them. */
  tries: Slot['tries'] | undefined;
  readonly #found: Found;
  readonly #foundAt = timestampOf(new Date());
  readonly #context: TokenContext;
  readonly #session: Session;
  readonly #loginGuard: LoginGuard;
  readonly #pin: TokenPin;
  readonly #queue = pLimit(1);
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
    this.#session = new Session(module, key, slot, profile, (at, handle) => this.#loginGuard.login(at, handle));
    const { serial, ledgerKey } = this;
    this.#pin = new TokenPin({ serial, ledgerKey, guard: this.#loginGuard, session: this.#session, context });
  }

  /** The PIN that it has, while it is open. */
  get provenPin(): string | undefined {
    return this.opened && this.#loginGuard.proven;
  }

  get isChangingPin(): boolean {
    return this.#pin.isChanging;
  }

  /** Opens the token, or checks that it is still open. `identify` gives it an id if it has none. */
  tend(identify: boolean): Promise<void> {
    return this.#queue(() => this.#tend(identify));
  }

  async close(): Promise<void> {
    this.opened = undefined;
    await this.#queue(() => this.#session.close());
  }

  /** On a person's word, spends a try on the current PIN. */
  retryPin(lastTry: boolean, identify: boolean): Promise<void> {
    const tend = (): Promise<void> => this.#tend(identify);
    return this.#queue(() => (this.opened ? tend() : this.#loginGuard.permitting(lastTry, tend)));
  }

  /** Resets the user PIN to the current one. */
  unblock(soPin: string, identify: boolean): Promise<void> {
    return this.#queue(async () => {
      if (this.opened) throw new Fault('InvalidInput', `token ${this.serial} is open, and needs no unblocking`);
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
    const { tokenReplica, keyring } = this.opened ?? {};
    const pin = this.#pin.state(tokenReplica?.membership ?? this.fault);
    return {
      serial: this.serial,
      devicePath: this.devicePath,
      info: { label, manufacturer, model, firmware, 'token-serial': serial, ...this.#found.info },
      foundAt: this.#foundAt,
      ...pin,
      tries: this.tries,
      fault: tokenReplica ? undefined : this.fault?.toJSON(),
      membership: tokenReplica?.membership,
      usage: tokenReplica?.store.usage(),
      damaged: tokenReplica?.store.damaged().slice(0, 20),
      conflicts: tokenReplica?.store.conflicts().slice(0, 20),
      syncError: tokenReplica && (this.syncError ?? pin.syncError),
      recipient: keyring?.recipient,
      identities: keyring?.identities,
      ...tokenReplica?.twinCheck.state,
    };
  }

  async #tend(identify: boolean): Promise<void> {
    try {
      await this.#session.check();
      this.opened ??= await this.#open(identify);
      this.#id = this.opened.tokenReplica.membership.id;
      this.#context.screen?.();
      // PINs are on record by id, where a copy's would pass for the member's.
      if (!this.opened.tokenReplica.twinCheck.isWithheld) await this.#pin.tend(this.opened.tokenReplica.membership);
      this.fault = undefined;
    } catch (error) {
      this.opened = undefined;
      this.fault = Fault.from(error);
      throw error;
    } finally {
      this.#context.onChange(this, []);
    }
  }

  async #open(identify: boolean): Promise<Opened> {
    const { history, world, onChange } = this.#context;
    const store = new Store(this.#session, {
      history,
      claimed: this.#found.claimed,
      world,
      onChange: (paths) => this.opened?.tokenReplica.store === store && onChange(this, paths),
    });
    const tokenReplica = new TokenReplica(store, world);
    const keyring = new Keyring(this.#session, store, world);
    await tokenReplica.open();
    await this.#pin.requireMemberIfPinIsOld(tokenReplica.membership);
    if (identify) await tokenReplica.identify(this.serial);
    await keyring.load();
    return { tokenReplica, keyring };
  }
}
