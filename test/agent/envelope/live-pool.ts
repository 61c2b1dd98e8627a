import { handlersOf } from '../../../agent/server/handlers.ts';
import { slotsByKey } from '../../../agent/pkcs11/session.ts';
import { trusteesOf } from '../../../agent/replication/identities.ts';
import { announcedReplicas } from '../../../agent/replication/replica.ts';
import { PoolCoordinator } from '../../../agent/replication/coordinator.ts';
import { memoryLedger } from '../../../agent/pin/ledger.ts';
import { Token } from '../../../agent/discovery/token.ts';
import { TokenMaintenance } from '../../../agent/token-maintenance.ts';
import { REAL_WORLD } from '../../../agent/world.ts';
import { DEV_PIN } from '../../../dev/softhsm.ts';
import { idOf } from '../../../platform/pool/view.ts';

export async function openToken(
  module,
  { node = 'node', pin = DEV_PIN, capacity = {}, onChange = () => undefined, ...more } = {},
) {
  const slots = slotsByKey(await module.exclusively(() => module.call('slots')));
  const [key, slot] = [...slots].find(([, { initialised }]) => initialised);
  const pins = () => ({ current: pin, source: 'the test' });
  const context = { node, ledger: memoryLedger(), pins, capacity, history: 2, world: REAL_WORLD, onChange, ...more };
  const token = new Token(module, { key, slot, devicePath: key }, context);
  await token.tend(true);
  return token;
}

/** The agents' own loops and handlers in real time, one token to a node. Nodes call each other within this process. */
export class LivePool {
  #nodes = new Set();
  #remembered = { revision: 0 };
  #heard = '';

  constructor({ encrypts = false, fetchIssuer } = {}) {
    this.fetchIssuer = fetchIssuer;
    this.encrypts = encrypts;
  }

  async start(name, module, options) {
    const onChange = () => this.#announce();
    const token = await openToken(module, { node: name, onChange, ...options });
    const recipientOf = (id) => trusteesOf(coordinator.view()).find((replica) => idOf(replica) === id)?.state.recipient;
    const localReplicas = () => announcedReplicas(name, [token], remoteReplicas, recipientOf);
    const remoteReplicas = () => [...this.#nodes].flatMap((other) => (other === node ? [] : other.localReplicas()));
    const memory = {
      current: () => this.#remembered,
      replace: async (from, next, to) => {
        if (this.#remembered.revision === from) this.#remembered = { ...next, revision: to };
        onChange();
      },
    };
    const replicas = () => [...localReplicas(), ...remoteReplicas()];
    const coordinator = new PoolCoordinator({
      node: name,
      world: REAL_WORLD,
      memory,
      replicas,
      encryptsNewPool: () => this.encrypts,
    });
    const tokens = () => [token];
    const maintenance = new TokenMaintenance({
      node: name,
      coordinator,
      tokens,
      localReplicas,
      remoteReplicas,
      onChange,
    });
    const calls = handlersOf({
      coordinator,
      tokens,
      localReplicas,
      fetchIssuer: this.fetchIssuer,
      storedSoPin() {},
      setRescanSeconds() {},
    });
    const node = { token, module, coordinator, maintenance, calls, localReplicas, ...token.opened };
    localReplicas();
    this.#nodes.add(node);
    onChange();
    return node;
  }

  async stop(nodes = [...this.#nodes]) {
    for (const node of nodes) this.#nodes.delete(node);
    await Promise.all(nodes.map(({ maintenance }) => maintenance.stop()));
    await Promise.all(nodes.map(({ module }) => module.close()));
    this.#announce();
  }

  /** As the feed does, it wakes the loops only when something has changed. */
  #announce() {
    const state = JSON.stringify([this.#remembered, [...this.#nodes].map(({ token }) => token.state())]);
    if (state === this.#heard) return;
    this.#heard = state;
    for (const { maintenance } of this.#nodes) maintenance.nudge();
  }
}
