import { Fault } from '../../api/fault.ts';
import type { AgentSettings } from '../../api/wire/agent-settings.ts';
import { Claims } from './claim.ts';
import { type Bus, type Unusable, unusable } from './selection.ts';
import { listUsb, type Match, matchUsb, nodesMatching } from './usb.ts';

const inUse = (node: string): Fault =>
  new Fault(
    'TokenInUse',
    `another HSMDevice has ${node}; tell them apart by serialNumber, or to share it with the KMS plugin, set pkcs11.nodePinFile`,
  );

/** Finds and claims this HSMDevice's devices on one node. */
export class UsbBus {
  readonly #settings: AgentSettings;
  readonly #hostDev: string;
  readonly #claims: Claims;
  readonly #list: typeof listUsb;

  constructor(settings: AgentSettings, hostDev: string, claimFolder: string, list = listUsb) {
    this.#list = list;
    this.#settings = settings;
    this.#hostDev = hostDev;
    this.#claims = new Claims(claimFolder);
  }

  release(): void {
    this.#claims.keepOnly([]);
  }

  async look(): Promise<Bus & { taken: Unusable[] }> {
    const { devicePath, maxDevices } = this.#settings;
    const devices = await this.#list();
    const nodes = devicePath ? nodesMatching(devicePath, this.#hostDev) : [];
    // Devices that are held go first, so that plugging in one too many displaces none.
    const held = ({ device }: Match): number => Number(this.#claims.has(device.node));
    const matches = matchUsb(devices, this.#settings, nodes).toSorted((a, b) => held(b) - held(a));
    const ours: Match[] = [];
    const taken: Unusable[] = [];
    for (const match of matches) {
      const { node } = match.device;
      if (maxDevices > 0 && ours.length >= maxDevices) break;
      if (await this.#claims.take(node)) ours.push(match);
      else taken.push(unusable(match.device, inUse(node)));
    }
    this.#claims.keepOnly(ours.map(({ device }) => device.node));
    return {
      ours: ours.toSorted((a, b) => a.device.node.localeCompare(b.device.node)),
      others: devices.filter((device) => !ours.some((match) => match.device === device)),
      plainNodes: nodes.filter((node) => !node.startsWith('/dev/bus/usb/')),
      taken,
    };
  }
}
