import { Fault } from '../../api/fault.ts';
import { hasRevoked } from '../../api/roster.ts';
import type { AgentSettings } from '../../api/wire/agent-settings.ts';
import { log, logFault } from '../../platform/log.ts';
import { Job } from '../../platform/jobs/job.ts';
import type { Module } from '../pkcs11/module.ts';
import { retiredPinFault } from '../pin/pool-pins.ts';
import { isWorthRepeating, type ProvisioningNotes, provision } from '../pin/provision.ts';
import { type Found, Token, type TokenContext } from './token.ts';
import { type Bus, hasLabel, selectSlots, type Unusable } from './selection.ts';

/** Looking is most of an idle agent's work, so it looks less often while it waits for no token. */
export const pollMsFor = (tokens: Token[]): number =>
  tokens.length > 0 && tokens.every(({ opened }) => opened) ? 2000 : 1000;

export interface ScannerContext extends TokenContext {
  settings: AgentSettings;
  deviceName: string;
  notes: ProvisioningNotes;
  /** Nothing, where tokens are found by their slots alone. */
  bus: () => Bus | undefined;
  /** How many more tokens this node may take. */
  vacancies: () => number;
  onTokens: () => void;
}

/** The tokens of one module. Each scanner has its own worker and its own loop, so a module that hangs holds up no other. */
export class ModuleScanner {
  readonly module: Module;
  readonly tokens = new Map<string, Token>();
  unusable: Unusable[] = [];
  fault: Fault | undefined;
  /** Whether the module has been looked at once. */
  looked = false;
  readonly loop: Job;
  readonly #context: ScannerContext;
  /** By slot. It is tried again once the token is replugged or the PIN changes. */
  readonly #provisioningFailed = new Map<string, { pin: string; fault: Fault }>();

  constructor(module: Module, context: ScannerContext) {
    this.module = module;
    this.#context = context;
    this.loop = new Job('looking for tokens', { everyMs: () => pollMsFor([...this.tokens.values()]) }, async () => {
      try {
        await this.#look();
        this.fault = undefined;
      } catch (error) {
        this.fault = Fault.from(error);
        if (!this.looked) this.unusable = [];
        // The listing is how the module is asked whether it works at all.
        if (this.fault.reason === 'TokenFailed') await this.module.exclusively(() => this.module.restart());
        throw error;
      } finally {
        this.looked = true;
        context.onTokens();
      }
    });
  }

  async close(): Promise<void> {
    await this.loop.stop();
    await this.module.close();
  }

  async #look(): Promise<void> {
    const { module } = this;
    // Open tokens go first: their recovery may initialise the module again, which changes what it lists.
    const wereOpen = [...this.tokens.values()].filter(({ opened }) => opened);
    for (const token of wereOpen) await this.#tend(token);

    const bus = this.#context.bus();
    const idle = bus?.ours.length === 0 && bus.plainNodes.length === 0;
    const slots = idle
      ? []
      : await module.exclusively(async () => {
          // Many modules list only the tokens that were there when they started.
          if (this.looked && this.tokens.size === 0 && !(await module.call('listsCurrentSlots')))
            await module.reinitialise();
          return module.call('slots');
        });
    const { found, unusable } = selectSlots(slots, this.#context.settings, bus);
    for (const [key, token] of this.tokens) {
      const listed = found.some((entry) => entry.key === key && entry.devicePath === token.devicePath);
      if (listed || (token.opened && !bus)) continue;
      log.info({ serial: token.serial }, 'a token is gone');
      this.tokens.delete(key);
      this.#context.onTokens();
      await token.close();
    }
    for (const place of this.#provisioningFailed.keys()) {
      if (!found.some(({ key }) => this.#placeOf(key) === place)) this.#provisioningFailed.delete(place);
    }
    for (const entry of found.filter(({ key }) => !this.tokens.has(key))) {
      const blank = await this.#provision(entry);
      if (blank)
        unusable.push({ ...entry, serial: entry.usbSerial ?? entry.slot.serial, info: entry.info ?? {}, fault: blank });
      else if (hasLabel(entry.slot, this.#context.settings.tokenLabel) && this.#context.vacancies() > 0)
        this.tokens.set(entry.key, new Token(module, entry, this.#context));
    }
    this.unusable = unusable;
    for (const [key, token] of this.tokens) token.tries = found.find((entry) => entry.key === key)?.slot.tries;
    for (const token of this.tokens.values()) if (!wereOpen.includes(token)) await this.#tend(token);
  }

  async #tend(token: Token): Promise<void> {
    const [wasOpen, before] = [token.opened !== undefined, token.fault?.message];
    try {
      await token.tend(!this.#context.guest);
      if (!wasOpen) log.info({ serial: token.serial }, 'opened a token');
    } catch (error) {
      if (token.fault?.message !== before) logFault(error, 'a token is not open', { serial: token.serial });
    }
  }

  /** Initialising a token can change its serial number, so that is left out. */
  #placeOf(key: string): string {
    return `${this.#context.node}|${this.module.name}|${key.split('|')[0]}`;
  }

  /** Resolves to nothing if the token has a PIN, and otherwise to why it cannot be used yet. */
  async #provision({ slot, key, devicePath }: Found): Promise<Fault | undefined> {
    const { settings, notes, deviceName, pins } = this.#context;
    const place = this.#placeOf(key);
    if (slot.pinSet && !(settings.autoProvision && notes.isProvisioning(place))) return undefined;
    const blank = (fix: string): Fault => new Fault('TokenBlank', `the token at ${devicePath} has no user PIN; ${fix}`);
    if (!settings.autoProvision) return blank('initialise it, or set pkcs11.autoProvision');
    // It may be the revoked token, erased in order to be given the pool's PIN.
    if (hasRevoked(this.#context.remembered?.().roster))
      return blank(
        'the pool has revoked a token, so initialise it with `kubectl hsm init`, and approve it with `pool add`',
      );
    let pin = '';
    try {
      pin = pins().current;
      if (this.#context.poolPins?.isRetired(pin)) return retiredPinFault(pins().source);
      const failed = this.#provisioningFailed.get(place);
      if (failed?.pin === pin) return failed.fault;
      const { tokenLabel } = settings;
      const provisioning = { notes, place, label: tokenLabel ?? deviceName, needsLabel: tokenLabel !== undefined, pin };
      const done = await this.module.exclusively(async () => {
        const provisioned = await provision(this.module, slot, provisioning);
        if (provisioned) await this.module.reinitialise();
        return provisioned;
      });
      if (!done) return slot.pinSet ? undefined : blank("it is not certainly blank, so set one with the vendor's tool");
      log.info({ devicePath }, 'provisioned a blank token');
      this.loop.trigger();
      return blank('it is being provisioned');
    } catch (error) {
      const fault = Fault.from(error);
      if (!isWorthRepeating(slot, fault)) this.#provisioningFailed.set(place, { pin, fault });
      return fault;
    }
  }
}
