import { existsSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { isAbsolute } from 'node:path';
import { attempt, Fault } from '../../api/fault.ts';
import type { AgentSettings } from '../../api/wire/agent-settings.ts';
import { OPEN_KEY, RETRY_PIN } from '../../api/wire/kms-calls.ts';
import { isSoftHsm, libraryOf } from '../discovery/modules.ts';
import type { PcscdFolders } from '../discovery/usb-nodes.ts';
import { TokenDiscovery } from '../discovery/token-discovery.ts';
import type { ProvisioningNotes } from '../pin/provision.ts';
import { foldersIn } from '../store/disk/folder.ts';
import { REAL_WORLD } from '../world.ts';
import { ask } from './local-calls.ts';
import { nodeLedger, THIS_NODE } from './node-ledger.ts';
import { pinsInFile } from './pin-file.ts';
import { localTokenCalls, type TokenCalls } from './token-calls.ts';
import { isListening, listenAt } from './socket.ts';
import { agentSocket, pluginSocket } from './token-folder.ts';

/** A little longer than a token's call may take. */
const AGENT_PATIENCE_MS = 35_000;

export interface TokenAccessOptions extends PcscdFolders {
  settings: AgentSettings;
  pinFile: string;
  /** The node's folder of records. */
  records: string;
  claimFolder: string;
}

const never = (): Promise<never> => Promise.reject(new Fault('Internal', 'the KMS plugin provisions no token'));
const NO_NOTES: ProvisioningNotes = {
  soPin: () => undefined,
  isProvisioning: () => false,
  beginProvisioning: never,
  endProvisioning: never,
};

const agentCalls = (socket: string): TokenCalls => ({
  async openKey(id, file) {
    const { key } = await ask(socket, OPEN_KEY, { id, file: file.toString('base64') }, AGENT_PATIENCE_MS);
    return Buffer.from(key, 'base64');
  },
  retryPin: async (serial, lastTry) => void (await ask(socket, RETRY_PIN, { serial, lastTry })),
});

/** The plugin's way to the tokens: through the agent while one runs, and otherwise by itself, as the agent would. */
export class PluginTokenAccess {
  readonly #options: TokenAccessOptions;
  #held: { flag: Server; discovery?: TokenDiscovery } | undefined;

  constructor(options: TokenAccessOptions) {
    this.#options = options;
  }

  async acquire(): Promise<TokenCalls> {
    const { pinFile } = this.#options;
    const agentRuns = (): Promise<boolean> => isListening(agentSocket(pinFile));
    if (!this.#held && !(await agentRuns())) {
      if (await isListening(pluginSocket(pinFile)))
        throw new Fault('TokenInUse', `another KMS plugin has the tokens that go with ${pinFile}; stop it`);
      const flag = createServer((socket) => socket.destroy());
      this.#held = { flag: await listenAt(flag, pluginSocket(pinFile)) };
    }
    if (this.#held && !(await agentRuns()))
      return localTokenCalls((this.#held.discovery ??= this.#newDiscovery()), false);
    await this.release();
    return agentCalls(agentSocket(pinFile));
  }

  /** Logs out, stops pcscd and drops the USB claims. Only then may the agent begin. */
  async release(): Promise<void> {
    await this.#held?.discovery?.close();
    this.#held?.flag.close();
    this.#held = undefined;
  }

  /** What would stop it without the agent. While the agent opens its keys, nothing else would show that. */
  get ownFault(): Fault | undefined {
    const { settings, pinFile } = this.#options;
    const library = libraryOf(settings.libraryPath);
    if (isAbsolute(library) && !existsSync(library))
      return new Fault(
        'ModuleFailed',
        `it has no module ${library}; run it as \`kubectl hsm encryption setup\` prints`,
      );
    const pins = attempt(() => pinsInFile(pinFile));
    return pins instanceof Fault ? pins : this.#usbFault();
  }

  get hasRecords(): boolean {
    return existsSync(this.#options.records);
  }

  #usbFault(): Fault | undefined {
    const { settings, hostDev } = this.#options;
    // Without a /dev of its own, its pcscd would take every card of the node, and the socket of the node's pcscd.
    if (settings.slots || isSoftHsm(settings.libraryPath) || existsSync(hostDev)) return undefined;
    const fix = 'run it as `kubectl hsm encryption setup` prints, or give --slots to use a pcscd that is running';
    return new Fault('ModuleFailed', `to look on USB, the plugin needs the node's /dev at ${hostDev}; ${fix}`);
  }

  #newDiscovery(): TokenDiscovery {
    const { settings, pinFile } = this.#options;
    const fault = this.#usbFault();
    if (fault) throw fault;
    return new TokenDiscovery({
      ...this.#options,
      ...settings,
      node: THIS_NODE,
      guest: true,
      deviceName: '',
      ledger: nodeLedger(pinFile),
      folders: foldersIn(this.#options.records),
      notes: NO_NOTES,
      pins: () => pinsInFile(pinFile),
      world: REAL_WORLD,
      onTokens: () => undefined,
      onChange: () => undefined,
    });
  }
}
