import { Module } from '../../../../agent/pkcs11/module.ts';
import { TokenError } from '../../../../agent/pkcs11/operation.ts';
import { profileOf } from '../../../../agent/pkcs11/profile.ts';
import { Session, slotKey } from '../../../../agent/pkcs11/session.ts';
import { TokenReplica } from '../../../../agent/replication/token-replica.ts';
import { quorumOf } from '../../../../agent/replication/quorum.ts';
import { PoolCoordinator } from '../../../../agent/replication/coordinator.ts';
import { completeKeyring, trusteesOf } from '../../../../agent/replication/identities.ts';
import { announcedReplicas } from '../../../../agent/replication/replica.ts';
import { Store } from '../../../../agent/store/store.ts';
import { Fault, isFault } from '../../../../api/fault.ts';
import { FAKE_PIN, FakeLibrary } from '../../../fakes/token.ts';
import { FakeKeyring } from './keyring.ts';

const START = Date.UTC(2030, 0, 1);
export const NEVER = () => new Promise(() => undefined);

/** Time and chance for one node. `clock.skew` is how wrong its clock is. */
export function worldOf(scheduler, clock) {
  const part = () =>
    scheduler
      .between(0, 36 ** 6 - 1)
      .toString(36)
      .padStart(6, '0');
  return {
    now: () => START + scheduler.elapsed + clock.skew,
    elapsed: () => scheduler.elapsed,
    newId: () => (part() + part()).slice(1),
    grace: () => scheduler.sleep(250),
  };
}

/** The real session, store and replica on a fake token. `before` may delay or fail each call to it. */
export async function openKeeper(
  token,
  { world, history, onChange = () => undefined, before = async () => undefined },
) {
  const library = new FakeLibrary([token]);
  const module = new Module('fake', () => {
    const channel = library.connect();
    const call = async (operation, ...args) => (await before(operation)) ?? channel.call(operation, ...args);
    return { alive: true, close: channel.close, call };
  });
  const [slot] = await module.exclusively(() => module.call('slots'));
  if (!slot) throw new Fault('NoToken', 'the token is gone');
  const login = (_slot, handle) => module.call('login', handle, 'user', FAKE_PIN);
  const session = new Session(module, slotKey(slot), slot, profileOf('SoftHSM', slot, token.capacity ?? {}), login);
  const tokenReplica = new TokenReplica(new Store(session, { history, world, onChange }), world);
  await tokenReplica.open();
  return tokenReplica;
}

/** One run of a node's agent: the product's pool code, wired as `runAgent` and `TokenMaintenance` wire it, in simulated time. */
export class Agent {
  alive = true;
  /** By token. A mount has a replica while its token is open. */
  mounts = new Map();
  /** What it has streamed to its peers, oldest first. */
  stream = [];
  /** By node, what it has heard. */
  links = new Map();
  /** Called if it crashes. */
  onCrash = new Set();
  remembered;

  constructor(cluster, node) {
    Object.assign(this, { cluster, node, scheduler: cluster.scheduler, remembered: cluster.memory });
    this.world = worldOf(this.scheduler, node);
    this.coordinator = new PoolCoordinator({
      node: node.name,
      world: this.world,
      replicas: () => [...this.#replicas(), ...cluster.network.replicasSeenBy(this)],
      expectsTokens: () => this.isOpening() || cluster.network.awaitedBy(this),
      memory: { current: () => this.remembered, replace: (...change) => cluster.remember(this, ...change) },
    });
    this.#publish();
    void this.#repeat(
      () => true,
      () => this.coordinator.govern(),
    );
  }

  quorum() {
    return quorumOf(this.coordinator.view(), this.world);
  }

  crash() {
    this.alive = false;
    for (const listener of this.onCrash) listener();
  }

  isOpening() {
    return [...this.mounts.values()].some(({ opened }) => !opened);
  }

  /** The calls of the open token with this id. */
  callsOf(id) {
    const replica = this.#replicas().find(({ membership }) => membership.id === id);
    if (!replica) throw new Fault('NoToken', 'the token is no longer open on this node');
    return replica.calls;
  }

  mount(token) {
    const mount = { token, pulled: false };
    this.mounts.set(token, mount);
    this.#publish();
    void this.#repeat(
      () => !mount.pulled,
      () => (mount.tokenReplica ? this.#tend(mount) : this.#open(mount)),
    );
  }

  /** The token fails at once, and the agent takes a while to notice. */
  unmount(token) {
    const mount = this.mounts.get(token);
    mount.pulled = true;
    this.scheduler.after(this.scheduler.between(0, 1000), () => {
      if (this.mounts.get(token) === mount) this.mounts.delete(token);
      this.#publish();
    });
  }

  async #open(mount) {
    const { cluster, scheduler, world } = this;
    const before = async (operation) => {
      const changes = operation === 'create' || operation === 'destroy';
      if (changes) await scheduler.sleep(cluster.network.tokenDelay());
      if (!this.alive) return NEVER();
      if (mount.pulled && operation === 'slots') return [];
      if (mount.pulled && operation !== 'initialise') throw new TokenError(operation, 'CKR_DEVICE_REMOVED');
      if (changes) cluster.busyFor(0);
    };
    const onChange = () => mount.tokenReplica && this.#publish();
    const tokenReplica = await openKeeper(mount.token, { world, history: cluster.history, onChange, before });
    await tokenReplica.identify(mount.token.serial);
    const observed = ([name, call]) => [name, (input) => cluster.observe(mount.token, name, input, call(input))];
    tokenReplica.calls = Object.fromEntries(Object.entries(tokenReplica.calls).map(observed));
    const keyring = new FakeKeyring(mount.token, world, () => (cluster.busyFor(0), this.#publish()));
    const state = () => ({
      serial: mount.token.serial,
      syncError: mount.syncError,
      recipient: keyring.recipient,
      identities: keyring.identities,
      ...tokenReplica.twinCheck.state,
    });
    Object.assign(mount, { tokenReplica, opened: { tokenReplica, keyring }, state });
    this.#publish();
  }

  async #tend(mount) {
    const { twinCheck, membership, store } = mount.tokenReplica;
    const before = JSON.stringify(mount.state());
    try {
      await twinCheck.compare(this.node.name, [...this.#replicas(), ...this.cluster.network.replicasSeenBy(this)]);
      if (!twinCheck.isAnnounced) return;
      const view = this.coordinator.view();
      if (!mount.pulled && trusteesOf(view).some(({ heads }) => heads === store.heads))
        await completeKeyring(view, membership.id, mount.opened.keyring).catch((error) =>
          this.cluster.noteFailure(error),
        );
      while (await this.coordinator.catchUp(membership.id));
      mount.syncError = undefined;
    } catch (error) {
      if (isFault(error, 'Superseded', 'AgentUnreachable', 'NoToken')) return;
      mount.syncError = error.message;
      throw error;
    } finally {
      if (JSON.stringify(mount.state()) !== before) this.#publish();
    }
  }

  async #repeat(wanted, step) {
    const { scheduler, cluster } = this;
    for (await scheduler.sleep(scheduler.between(1, 100)); this.alive && wanted();) {
      await step().catch((error) => cluster.noteFailure(error));
      await scheduler.sleep(scheduler.between(50, cluster.upkeepMs));
    }
  }

  #replicas() {
    const recipientOf = (id) =>
      trusteesOf(this.coordinator.view()).find(({ membership }) => membership.id === id)?.state.recipient;
    const remote = () => this.cluster.network.replicasSeenBy(this);
    return announcedReplicas(this.node.name, [...this.mounts.values()], remote, recipientOf);
  }

  #publish() {
    if (!this.alive) return;
    const replicas = this.#replicas().map((replica) => Object.assign({}, replica, { heads: new Map(replica.heads) }));
    this.stream.push({ at: this.scheduler.now, replicas, opening: this.isOpening() });
  }
}
