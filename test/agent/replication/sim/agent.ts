import { Token } from '../../../../agent/discovery/token.ts';
import { PoolPins } from '../../../../agent/pin/pool-pins.ts';
import { Module } from '../../../../agent/pkcs11/module.ts';
import { TokenError } from '../../../../agent/pkcs11/operation.ts';
import { slotKey } from '../../../../agent/pkcs11/session.ts';
import { quorumOf } from '../../../../agent/replication/quorum.ts';
import { PoolCoordinator } from '../../../../agent/replication/coordinator.ts';
import { completeKeyring, trusteesOf } from '../../../../agent/replication/identities.ts';
import { announcedReplicas, replicaFor } from '../../../../agent/replication/replica.ts';
import { followRoster } from '../../../../agent/replication/storage-policy.ts';
import { Fault, isFault } from '../../../../api/fault.ts';
import { FakeLibrary } from '../../../fakes/token.ts';
import { FakeKeyring } from './keyring.ts';

const START = Date.UTC(2030, 0, 1);
const altersState = (call) => call === 'advance' || call === 'probe';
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

/** The product's own Token, with its login guard, store and replica, on a fake. `before` may delay or fail each call. */
export async function tokenOn(token, context, before = async () => undefined) {
  const library = new FakeLibrary([token]);
  const module = new Module('fake', () => {
    const channel = library.connect();
    const call = async (operation, ...args) => (await before(operation)) ?? channel.call(operation, ...args);
    return { alive: true, close: channel.close, call };
  });
  const [slot] = await module.exclusively(() => module.call('slots'));
  if (!slot) throw new Fault('NoToken', 'the token is gone');
  module.manufacturer = 'SoftHSM';
  const found = { key: slotKey(slot), slot, devicePath: '' };
  return new Token(module, found, { capacity: token.capacity ?? {}, onChange() {}, ...context });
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
      encryptsNewPool: () => cluster.encrypts,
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
    return [...this.mounts.values()].some(
      ({ opened, own }) => !opened && !/^(Pin|NotApproved|Revoked)/.test(own?.fault?.reason),
    );
  }

  /** The calls of the token that a request is for. */
  callsFor(input) {
    return replicaFor(this.#replicas(), input).calls;
  }

  mount(token) {
    const mount = { token, pulled: false };
    this.mounts.set(token, mount);
    this.#publish();
    void this.#repeat(
      () => !mount.pulled,
      async () => (await this.#open(mount)) && this.#tend(mount),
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

  #tokenOf(mount) {
    const { cluster, scheduler, world } = this;
    const before = async (operation) => {
      const changes = operation === 'create' || operation === 'destroy';
      if (changes) await scheduler.sleep(cluster.network.tokenDelay());
      if (!this.alive) return NEVER();
      if (mount.pulled && operation === 'slots') return [];
      if (mount.pulled && operation !== 'initialise') throw new TokenError(operation, 'CKR_DEVICE_REMOVED');
      if (changes) cluster.busyFor(0);
    };
    const { pins, ledger, store } = cluster.secrets.contextOf(
      () => cluster.request(this),
      () => this.remembered,
    );
    const poolPins = new PoolPins(store, ledger);
    const onChange = (_token, paths) => paths.length > 0 && this.#publish();
    const screen = () => this.#notice(mount);
    const context = { node: this.node.name, world, history: cluster.history, pins, ledger, poolPins, onChange, screen };
    const folders = this.node.disk.mount(async () => {
      await scheduler.sleep(scheduler.between(1, 5));
      return this.alive ? cluster.busyFor(0) : NEVER();
    });
    const storage = {
      folders,
      checkpoints: cluster.checkpoints,
      startsOn: cluster.startsOn,
      remembered: () => this.coordinator.newest(),
    };
    return tokenOn(mount.token, { ...context, ...storage }, before);
  }

  /** Opens the token, or checks that it is still open, and rotates its PIN. Resolves to whether it is open. */
  async #open(mount) {
    const { cluster } = this;
    const own = (mount.own ??= await this.#tokenOf(mount));
    const before = own.fault?.reason;
    await own.tend(true).catch((error) => cluster.noteFailure(error));
    this.#notice(mount);
    if (own.fault?.reason !== before) this.#publish();
    return !mount.pulled && own.opened !== undefined;
  }

  /** Tells the peers of a token that has been opened or closed. */
  #notice(mount) {
    const { tokenReplica } = mount.own.opened ?? {};
    if (mount.pulled || tokenReplica === mount.tokenReplica) return;
    const wired = tokenReplica ? this.#wire(mount, tokenReplica) : { opened: undefined, state: undefined };
    Object.assign(mount, { tokenReplica }, wired);
    this.cluster.busyFor(0);
    this.#publish();
  }

  #wire(mount, tokenReplica) {
    const { cluster, world } = this;
    const observed = ([name, call]) => [
      name,
      (input) =>
        cluster.observe(
          mount.token,
          name,
          input,
          call(input).finally(() => altersState(name) && this.#publish()),
        ),
    ];
    tokenReplica.calls = Object.fromEntries(Object.entries(tokenReplica.calls).map(observed));
    const keyring = new FakeKeyring(mount.token, world, () => (cluster.busyFor(0), this.#publish()));
    const { storage } = mount.own.opened;
    const state = () => ({
      serial: mount.token.serial,
      syncError: mount.syncError,
      recipient: keyring.recipient,
      identities: keyring.identities,
      generations: keyring.generations,
      records: storage.state,
      key: mount.own.provenKey,
      ...tokenReplica.twinCheck.state,
    });
    return { opened: { tokenReplica, keyring, storage }, state };
  }

  async #tend(mount) {
    const { twinCheck, membership, store } = mount.tokenReplica;
    const before = JSON.stringify(mount.state());
    mount.busy = true;
    try {
      await twinCheck.compare(this.node.name, [...this.#replicas(), ...this.cluster.network.replicasSeenBy(this)]);
      if (!twinCheck.isAnnounced) return;
      const view = this.coordinator.view();
      if (!mount.pulled && trusteesOf(view).some(({ heads }) => heads === store.heads))
        await completeKeyring(view, membership.id, mount.opened.keyring).catch((error) =>
          this.cluster.noteFailure(error),
        );
      let failure;
      try {
        if (!mount.pulled) while (await followRoster(this.coordinator.view(), mount.opened));
      } catch (error) {
        failure = error;
      }
      while (await this.coordinator.catchUp(membership.id));
      if (failure) throw failure;
      mount.syncError = undefined;
    } catch (error) {
      if (isFault(error, 'Superseded', 'AgentUnreachable', 'NoToken')) return;
      mount.syncError = error.message;
      throw error;
    } finally {
      mount.busy = false;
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
    const tokens = [...this.mounts.values()].map(({ opened, state }) => ({ opened, state }));
    return announcedReplicas(this.node.name, tokens, remote, recipientOf);
  }

  #publish() {
    if (!this.alive) return;
    const replicas = this.#replicas().map((replica) => Object.assign({}, replica, { heads: new Map(replica.heads) }));
    this.stream.push({ at: this.scheduler.now, replicas, opening: this.isOpening() });
  }
}
