// One node's agent, without Kubernetes: its own discovery, replication and background work, in real time.
import { TokenDiscovery } from '../../agent/discovery/token-discovery.ts';
import { PoolCoordinator } from '../../agent/replication/coordinator.ts';
import { trusteesOf } from '../../agent/replication/identities.ts';
import { announcedReplicas } from '../../agent/replication/replica.ts';
import { handlersOf } from '../../agent/server/handlers.ts';
import { foldersIn } from '../../agent/store/disk/folder.ts';
import { TokenMaintenance } from '../../agent/token-maintenance.ts';
import { REAL_WORLD } from '../../agent/world.ts';
import { idOf } from '../../platform/pool/view.ts';
import { Cluster } from '../agent/pin/cluster.ts';
import { bytesOf, dataOf, openStore, write } from '../agent/store/bench.ts';
import { realToken } from '../agent/store/real-token.ts';
import { eventually, scratch } from '../suite.ts';
import { OPENSC, PIN } from './pico-rig.ts';

/** OpenSC, confined to one card of the rig. */
export const moduleFor = (card, options) => realToken({ library: OPENSC, readers: [card.reader] }, PIN).module(options);

/** Initialises a card, stores that many small secrets, and resolves to a copy of its flash. */
export async function flashWith(card, secrets) {
  await card.reset();
  await card.initialise();
  await card.plug();
  const module = moduleFor(card);
  const store = await openStore(module, { pin: PIN });
  for (let at = 0; at < secrets; at++) await write(store, `secret-${at}`, { key: bytesOf(at, 32) });
  await module.close();
  return card.save();
}

export class CardAgent {
  #remembered;
  #heard = '';

  /** `discovery` is an HSMDevice's. */
  constructor(
    discovery,
    { cluster = new Cluster(PIN), node = 'node', records, fetchIssuer, remembered = { revision: 0 } } = {},
  ) {
    this.#remembered = remembered;
    const onChange = () => setImmediate(() => this.#announce());
    this.discovery = new TokenDiscovery({
      ...cluster.context(node, { discovery, pkcs11: { libraryPath: OPENSC } }),
      ...(records && { startsOn: 'node', folders: foldersIn(records), history: 9 }),
      world: REAL_WORLD,
      hostDev: scratch(),
      usbNodes: scratch(),
      pcscdRun: '/run/pcscd',
      claimFolder: scratch(),
      onChange,
      onTokens: onChange,
      remembered: () => coordinator.newest(),
      screen: () => localReplicas(),
    });
    const tokens = () => this.discovery.tokens;
    const recipientOf = (id) => trusteesOf(coordinator.view()).find((replica) => idOf(replica) === id)?.state.recipient;
    const localReplicas = () => announcedReplicas(node, tokens(), () => [], recipientOf);
    const memory = {
      current: () => this.#remembered,
      replace: async (from, next) => {
        if (this.#remembered.revision === from) this.#remembered = { ...next, revision: from + 1 };
        onChange();
      },
    };
    const coordinator = new PoolCoordinator({
      node,
      world: REAL_WORLD,
      memory,
      replicas: localReplicas,
      encryptsNewPool: () => true,
    });
    this.maintenance = new TokenMaintenance({
      node,
      coordinator,
      tokens,
      localReplicas,
      remoteReplicas: () => [],
      onChange,
    });
    this.calls = handlersOf({
      coordinator,
      tokens,
      localReplicas,
      fetchIssuer,
      storedSoPin() {},
      setRescanSeconds() {},
    });
  }

  /** The state Secret's note, for the next agent of the same cluster. */
  get remembered() {
    return this.#remembered;
  }

  /** Resolves once this many tokens are members of the pool, have its identity and are encrypted. */
  ready(count = 1, ms) {
    const isReady = ({ membership, identities, records }) =>
      membership?.roster?.members.filter(({ key }) => key).length === count &&
      identities.length > 0 &&
      !records.converting;
    return eventually(() => this.discovery.states().filter(isReady).length === count, ms);
  }

  write(path, values) {
    return this.calls.write({ path, change: { kind: 'replace', data: dataOf(values) } });
  }

  async read(path) {
    return (await this.calls.read({ path })).record.data;
  }

  async stop() {
    await this.maintenance.stop();
    await this.discovery.close();
  }

  #announce() {
    const state = JSON.stringify([this.#remembered, this.discovery.states()]);
    if (state !== this.#heard) this.maintenance.nudge();
    this.#heard = state;
  }
}
