import { Fault } from '../../api/fault.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import type { TokenState } from '../../api/wire/agent.ts';
import { Job } from '../../platform/jobs/job.ts';
import { Module } from '../pkcs11/module.ts';
import { WorkerChannel } from '../pkcs11/worker-channel.ts';
import type { Token } from './token.ts';
import { ModuleScanner, pollMsFor, type ScannerContext } from './module-scanner.ts';
import { isSoftHsm, libraryOf, type ModuleInstance, moduleInstances } from './modules.ts';
import { Pcscd } from './pcscd.ts';
import type { Bus, Unusable } from './selection.ts';
import { beingOpened } from './readers.ts';
import { UsbBus } from './usb-bus.ts';
import type { PcscdFolders } from './usb-nodes.ts';

export interface DiscoveryOptions extends Omit<ScannerContext, 'bus' | 'vacancies'>, PcscdFolders {
  claimFolder: string;
}

/** Every token of one HSMDevice on this node. */
export class TokenDiscovery {
  readonly #options: DiscoveryOptions;
  readonly #scanners = new Map<string, ModuleScanner>();
  readonly #usb: UsbBus | undefined;
  readonly #pcscd: Pcscd | undefined;
  readonly #loop: Job;
  readonly #closing = new Set<Promise<unknown>>();
  readonly #foundAt = new Map<string, string>();
  #bus: (Bus & { taken: Unusable[] }) | undefined;
  #instances = new Map<string, ModuleInstance>();
  #fault: Fault | undefined;
  #looked = false;
  #settled = false;

  constructor(options: DiscoveryOptions) {
    this.#options = options;
    this.#usb = options.settings.slots ? undefined : new UsbBus(options.settings, options.hostDev, options.claimFolder);
    this.#pcscd = this.#usb && !isSoftHsm(options.settings.libraryPath) ? Pcscd.find(options) : undefined;
    this.#loop = new Job('looking for devices', { everyMs: () => pollMsFor(this.tokens) }, async () => {
      try {
        await this.#look();
        this.#fault = undefined;
      } catch (error) {
        this.#fault = Fault.from(error);
        throw error;
      } finally {
        this.#looked = true;
        options.onTokens();
      }
    });
  }

  get tokens(): Token[] {
    return [...this.#scanners.values()].flatMap((scanner) => [...scanner.tokens.values()]);
  }

  /** Whether everything that was there at the start has been looked at. */
  get settled(): boolean {
    return (this.#settled ||= this.#looked && [...this.#scanners.values()].every(({ looked }) => looked));
  }

  get fault(): Fault | undefined {
    return this.#fault ?? [...this.#scanners.values()].find(({ fault }) => fault)?.fault;
  }

  states(): TokenState[] {
    const unusable = [
      ...(this.#bus?.taken ?? []),
      ...[...this.#scanners.values()].flatMap((scanner) => scanner.unusable),
    ];
    for (const path of this.#foundAt.keys())
      if (!unusable.some(({ devicePath }) => devicePath === path)) this.#foundAt.delete(path);
    const closed = unusable.map(({ serial, devicePath, info, fault }): TokenState => {
      const foundAt = this.#foundAt.get(devicePath) ?? timestampOf(new Date());
      this.#foundAt.set(devicePath, foundAt);
      return { serial, devicePath, info, foundAt, pin: 'Untried', fault: fault.toJSON() };
    });
    return [...this.tokens.map((token) => token.state()), ...closed];
  }

  nudge(): void {
    for (const scanner of this.#scanners.values()) scanner.loop.trigger();
  }

  async close(): Promise<void> {
    await this.#loop.stop();
    await Promise.all([...this.#closing, ...[...this.#scanners.values()].map((scanner) => scanner.close())]);
    await this.#pcscd?.stop();
    this.#usb?.release();
  }

  async #look(): Promise<void> {
    const { settings } = this.#options;
    const bus = await this.#usb?.look();
    const nodes = bus?.ours.map(({ device }) => device.node) ?? [];
    const changed = nodes.join() !== (this.#bus?.ours.map(({ device }) => device.node).join() ?? '');
    const stale = this.#pcscd?.isCurrent(nodes) === false;
    const switchOver = async (): Promise<void> => {
      this.#bus = bus;
      if (stale) await this.#pcscd?.restart(nodes);
      const instances = await moduleInstances(libraryOf(settings.libraryPath), bus);
      this.#instances = new Map(instances.map((instance) => [instance.name, instance]));
    };
    // Taking each module's lock lets a write to another token finish first.
    const paused = stale || changed ? [...this.#scanners.values()] : [];
    const withinLocks = ([first, ...rest]: ModuleScanner[]): Promise<void> =>
      first ? first.module.around(() => withinLocks(rest)) : switchOver();
    await withinLocks(paused);
    if (changed) this.nudge();

    for (const [name, gone] of this.#scanners) {
      if (this.#instances.has(name)) continue;
      this.#scanners.delete(name);
      const closed: Promise<unknown> = gone.close().then(() => this.#closing.delete(closed));
      this.#closing.add(closed);
    }
    const vacancies = (): number => (settings.maxDevices > 0 ? settings.maxDevices - this.tokens.length : Infinity);
    for (const [name, { source, bus: first }] of this.#instances) {
      if (this.#scanners.has(name)) continue;
      const module = new Module(name, () => new WorkerChannel(source));
      // An instance that is gone answers for no device, until its scanner has stopped.
      const own = (): Bus | undefined => this.#instances.get(name)?.bus ?? (first && { ...first, ours: [] });
      const scanner = new ModuleScanner(module, { ...this.#options, bus: own, vacancies });
      scanner.unusable = beingOpened(source.readers ?? [], first);
      this.#scanners.set(name, scanner);
    }
  }
}
