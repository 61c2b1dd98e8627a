import { isFault } from '../../../../api/fault.ts';

/** How a pool begins, and what the hooks ask of it during the storm. */
const PLANS = {
  'format 1': {},
  upgrade: { changes: [{ format: 2, storage: 'token' }] },
  'upgrade and back': { changes: [2, 1].map((format) => ({ format, storage: 'token' })) },
  encrypted: { encrypts: true },
  node: { encrypts: true, startsOn: 'node' },
  'move to the nodes': { changes: [{ format: 2, storage: 'node' }] },
  'move and back': { encrypts: true, changes: ['node', 'token'].map((storage) => ({ format: 2, storage })) },
};
const NAMES = ['format 1', ...Object.keys(PLANS), 'encrypted', 'node', 'upgrade'];

/** Records that change format and place, and disks that are wiped, left behind or put back. */
export class StorageMishaps {
  #schedule;
  #wanted;
  #struck = false;

  constructor(schedule, seed) {
    this.#schedule = schedule;
    this.name = NAMES[seed % NAMES.length];
    const { encrypts = false, startsOn = 'token', changes = [] } = PLANS[this.name];
    this.changes = changes;
    this.usesDisks = startsOn === 'node' || changes.some(({ storage }) => storage === 'node');
    /** A key pair and the mark. */
    this.extraObjects = encrypts || this.usesDisks ? 3 : 0;
    this.#wanted = { format: encrypts ? 2 : undefined, storage: startsOn };
    Object.assign(schedule.cluster, { encrypts, startsOn });
    schedule.count(`plans: ${this.name}`);
  }

  /** Asks for each change at some time in the storm, as the hooks do: again and again, of whoever is the primary. */
  async change(stormMs, isStormy) {
    const { dice } = this.#schedule;
    for (const change of this.changes) {
      await dice.sleep(dice.between(0, stormMs / 2));
      this.#wanted = change;
      this.#schedule.cluster.startsOn = change.storage;
      while (isStormy() && !(await this.#ask())) await dice.sleep(300);
    }
  }

  /** One member loses its disk. That is a member lost for good, so it is done once, to a pool that can spare one. */
  async loseDisk() {
    const { cluster, dice, count, trace, mishaps } = this.#schedule;
    const token = dice.pick(this.#schedule.tokens);
    const node = cluster.places.get(token);
    const { storage, tokenReplica } = cluster.mountOf(token)?.opened ?? {};
    const { members = [] } = cluster.memory.roster ?? {};
    if (this.#struck || mishaps.includes('forget') || !storage?.disk || members.length < 3) return;
    if (!members.some(({ id }) => id === tokenReplica.membership.id)) return;
    this.#struck = true;
    const { path } = storage.disk.folder;
    const how = dice.pick(['wiped', 'left behind', 'put back']);
    const earlier = node.disk.copy().folders.get(path);
    if (how === 'put back') await dice.sleep(dice.between(500, 3000));
    if (!node.disk.folders.has(path)) return;
    trace?.('disk', how, token.serial);
    count(`disks ${how}`);
    token.lostDisk = how !== 'put back';
    cluster.crash(node);
    if (how === 'wiped') node.disk.folders.delete(path);
    if (how === 'put back') node.disk.folders.set(path, earlier);
    if (how === 'left behind') {
      token.home = dice.pick(cluster.nodes.filter((other) => other !== node));
      cluster.unplug(token);
      this.#schedule.plug(token);
    }
    await dice.sleep(dice.between(10, 1000));
    if (!node.agent) cluster.start(node);
  }

  /** In the calm, a person takes a disk that was put back, and the hooks get their way. */
  async settle() {
    const { cluster, tokens, count } = this.#schedule;
    for (const token of tokens) {
      const { storage, tokenReplica } = cluster.mountOf(token).opened ?? {};
      if (!storage?.disk?.doubt) continue;
      count('disks found out');
      await cluster.primary().coordinator.vacate(tokenReplica.membership.id);
      await tokenReplica.twinCheck.release();
      await cluster.quiet(1500);
    }
    await this.insist();
  }

  async insist() {
    if (this.changes.length > 0 && (await this.#ask())) await this.#schedule.cluster.quiet(1500);
  }

  /** Every member that has the room has followed, and one that is encrypted has no path in clear. */
  judge(paths) {
    const { cluster, tokens, witness, small, count } = this.#schedule;
    const { format = 1, storage: place } = this.#wanted;
    for (const token of tokens.filter(({ serial }) => cluster.members().includes(serial))) {
      const state = cluster.mountOf(token).opened.storage.state;
      const hasFollowed = state.place === place && state.format === format && !state.converting;
      if (!hasFollowed && !small) witness.violate('no convergence', `${token.serial}: ${JSON.stringify(state)}`);
      if (!hasFollowed || format === 1) continue;
      count(`members encrypted on the ${place}`);
      const files = [...token.home.disk.folders.values()].flatMap((folder) => [...folder.values()]);
      const stored = [
        ...[...token.objects].flatMap((object) => [...object.values()]),
        ...files.map(({ bytes }) => bytes),
      ];
      if (stored.some((bytes) => Buffer.isBuffer(bytes) && paths.some((path) => bytes.includes(`"path":"${path}"`))))
        witness.violate('a record in clear', token.serial);
    }
  }

  async #ask() {
    const agent = this.#schedule.cluster.primary();
    if (!agent) return false;
    const { error } = await this.#schedule.on(agent, () => agent.coordinator.setStorage(this.#wanted));
    return !error || isFault(error, 'NoRoom');
  }
}
