import type { Server } from 'node:http';
import { Fault } from '../../api/fault.ts';
import type { PluginLogin, TokenState } from '../../api/wire/agent.ts';
import { OPEN_KEY, RETRY_PIN } from '../../api/wire/kms-calls.ts';
import { close } from '../../platform/http/server.ts';
import { log } from '../../platform/log.ts';
import { Job } from '../../platform/jobs/job.ts';
import { pause } from '../../platform/schedule.ts';
import { TokenDiscovery, type DiscoveryOptions } from '../discovery/token-discovery.ts';
import { answering, serveCalls } from './local-server.ts';
import { JointLedger } from './node-ledger.ts';
import { pluginLoginOf } from './plugin-login.ts';
import { NodePins } from './node-pins.ts';
import { localTokenCalls, type TokenCalls } from './token-calls.ts';
import { isListening } from './socket.ts';
import { agentSocket, pluginSocket } from './token-folder.ts';

/** A plugin that lacks a key asks far more often than this. */
const WAITING_MS = 60_000;

async function untilSilent(socket: string, whom: string): Promise<void> {
  for (let looks = 0; await isListening(socket); looks++) {
    if (looks % 600 === 0) log.info({ socket }, `waiting for ${whom} to let go of the tokens`);
    await pause(100);
  }
}

/** The agent's side of a node with a KMS plugin. It has the tokens, opens the plugin's keys and keeps its PIN file. */
export class PluginKeyServer {
  readonly #pinFile: string;
  readonly #options: DiscoveryOptions;
  readonly #ledger: JointLedger;
  readonly #pins: NodePins;
  #askedAt = -Infinity;
  /** By token id. The agent's state is built at each write, too often to read the files for it. */
  #logins = new Map<string | undefined, PluginLogin | undefined>();
  #server: Server | undefined;
  #running: { discovery: TokenDiscovery; loop: Job } | undefined;

  constructor(pinFile: string, options: DiscoveryOptions) {
    this.#pinFile = pinFile;
    this.#options = options;
    const isUrgent = (): boolean => performance.now() - this.#askedAt < WAITING_MS;
    this.#ledger = new JointLedger({ cluster: options.ledger, pinFile, node: options.node, isUrgent });
    this.#pins = new NodePins({
      ...options,
      pinFile,
      tokens: () => this.#running?.discovery.tokens ?? [],
      isSettled: () => this.#running?.discovery.settled ?? false,
    });
  }

  /** Resolves to the node's tokens, once the plugin has let go of them. */
  async start(): Promise<TokenDiscovery> {
    const pinFile = this.#pinFile;
    await untilSilent(agentSocket(pinFile), 'another HSMDevice with this pkcs11.nodePinFile');
    this.#server = await serveCalls(agentSocket(pinFile), [
      answering(OPEN_KEY, async ({ id, file }) => {
        const key = await this.#calls().openKey(id, Buffer.from(file, 'base64'));
        this.#pins.requireProvenPin();
        return { key: key.toString('base64') };
      }),
      answering(RETRY_PIN, async ({ serial, lastTry }) => (await this.#calls().retryPin(serial, lastTry), {})),
    ]);
    await untilSilent(pluginSocket(pinFile), 'the KMS plugin');
    const discovery = new TokenDiscovery({ ...this.#options, ...this.#pins.context, ledger: this.#ledger });
    const loop = new Job("keeping the KMS plugin's PIN file", 1000, async () => {
      try {
        this.#pins.update();
      } finally {
        this.#logins = new Map(
          discovery.tokens.map((token) => [token.opened?.tokenReplica.membership.id, pluginLoginOf(pinFile, token)]),
        );
      }
      await this.#ledger.share();
    });
    this.#running = { discovery, loop };
    return discovery;
  }

  /** The tokens' states, each with whether the plugin could log in to that token. */
  states(): TokenState[] {
    const states = this.#running?.discovery.states() ?? [];
    return states.map((state) => ({ ...state, pluginLogin: this.#logins.get(state.membership?.id) }));
  }

  /** Call it once the discovery is closed, since the plugin may take the tokens at once. */
  async stop(): Promise<void> {
    await this.#running?.loop.stop();
    if (this.#server) await close(this.#server);
  }

  #calls(): TokenCalls {
    this.#askedAt = performance.now();
    if (!this.#running) throw new Fault('LoginPending', "the node's agent is starting");
    return localTokenCalls(this.#running.discovery, true);
  }
}
