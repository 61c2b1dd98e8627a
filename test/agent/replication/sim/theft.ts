import { memoryLedger } from '../../../../agent/pin/ledger.ts';
import { SystemRecord } from '../../../../agent/store/system-record.ts';
import { isFault } from '../../../../api/fault.ts';
import { Membership } from '../../../../api/roster.ts';
import { tokenOn, worldOf } from './agent.ts';

/** A thief who knows the PIN rewrites a token's roster, to one that lists it and is newer than any. */
export async function forge(scheduler, token, change = {}) {
  const world = worldOf(scheduler, { skew: 0 });
  const own = await tokenOn(token, { world, history: 1, pins: () => ({ current: token.pin }), ledger: memoryLedger() });
  await own.tend(false);
  const { membership, store } = own.opened.tokenReplica;
  const { id = membership.id, ...more } = change;
  const self = { id, serial: token.serial, key: own.key.fingerprint };
  const { roster } = membership;
  const forged = { ...roster, members: [self], stamp: [roster.stamp[0], 1e6, 0], approved: [self], ...more };
  await new SystemRecord(store, '/token', Membership, world).set({ ...membership, id, epoch: 1e6, roster: forged });
}

/** A member is stolen and revoked, and comes back: as it was, initialised again, or with a forged roster. */
export class Theft {
  /** The token, once it has gone. */
  token;
  /** The pool declines to revoke it, and rightly: it is too full to do without it, or has gone back to format 1. */
  isRefused = false;
  #schedule;
  /** The other members when it went. The state Secret may be gone by the time that it returns. */
  #others;
  #revoked = false;
  #returned;

  constructor(schedule) {
    this.#schedule = schedule;
  }

  async strike() {
    const { cluster, dice, mishaps, trace, identity } = this.#schedule;
    const { format, members = [] } = cluster.memory.roster ?? {};
    const token = dice.pick(this.#schedule.tokens);
    if (this.token || identity.holding || mishaps.includes('forget') || format !== 2 || members.length < 3) return;
    if (!members.every(({ key }) => key) || !members.some(({ serial }) => serial === token.serial)) return;
    trace?.('steal', token.serial);
    this.token = token;
    this.#others = members.filter(({ serial }) => serial !== token.serial);
    this.#schedule.tokens = this.#schedule.tokens.filter((other) => other !== token);
    cluster.unplug(token);
    await dice.sleep(dice.between(0, 2000));
    await this.#revoke();
    await dice.sleep(cluster.network.weather.staleMs + dice.between(100, 1000));
    if (this.#revoked) await this.#bringBack();
  }

  /** In the calm, a person finishes the revocation, and approves each token that waits for it. */
  async settle() {
    const { cluster, witness, count, small } = this.#schedule;
    if (!this.token) return;
    const error = this.#revoked ? undefined : await this.#revoke();
    const lacksKeys = error?.message.includes('must prove their keys');
    this.isRefused =
      (small && (lacksKeys || isFault(error, 'NoRoom'))) || (lacksKeys && cluster.view().roster.format !== 2);
    if (this.isRefused) return count('revocations refused for want of room or keys');
    if (!this.#revoked) return witness.violate('no recovery', 'a token cannot be revoked');
    await cluster.quiet(1500);
    if (!this.#returned) await this.#bringBack();
    await this.approveAll();
    count('revocations');
  }

  async approveAll() {
    const { cluster, tokens, count } = this.#schedule;
    for (const token of tokens) {
      const { own } = cluster.mountOf(token);
      if (!isFault(own?.fault, 'NotApproved')) continue;
      // A token that missed a rotation is given the pool's PIN first.
      if (token.pin !== cluster.secrets.pins.current)
        Object.assign(token, { pin: cluster.secrets.pins.current, wrong: { user: 0, so: 0 } });
      await own.retryPin(true, true).catch(() => undefined);
      await cluster.primary().coordinator.approve(await own.examine());
      count('approvals');
      await cluster.quiet(1500);
    }
  }

  judge() {
    const { cluster, tokens, witness } = this.#schedule;
    if (!this.#returned) return;
    const { token } = this;
    const { objects, identities, pin } = this.#returned;
    if (`${token.labels()}` !== objects || token.identities !== identities || token.pin !== pin)
      witness.violate('a revoked token was given something', token.serial);
    if (cluster.members().includes(this.#returned.serial)) witness.violate('a revocation was undone', token.serial);
    const [{ id }] = cluster.view().roster.revoked;
    const newest = tokens.flatMap((each) =>
      Object.keys(each.generations ?? {}).filter((one) => each.generations[one] === id),
    );
    if (newest.length === 0) witness.violate('no convergence', 'there is no new generation');
    if (newest.some((identity) => identities?.includes(identity)))
      witness.violate('a revoked token was given something', 'the newest identity');
  }

  async #revoke() {
    const agent = this.#schedule.cluster.primary();
    if (!agent) return undefined;
    const { error } = await this.#schedule.on(agent, () => agent.coordinator.revoke(this.token.serial));
    this.#schedule.trace?.('revoked', this.token.serial, error?.message);
    this.#revoked = !error;
    return error;
  }

  async #bringBack() {
    const { cluster, dice, count, trace, storage } = this.#schedule;
    const { token } = this;
    const { serial } = token;
    const how = dice.pick(['unchanged', 'initialised', ...(storage.usesDisks ? [] : ['forged', 'disguised'])]);
    trace?.('the thief returns', how);
    count(`revoked tokens that returned ${how}`);
    delete token.verify;
    if (how === 'initialised')
      Object.assign(token, { objects: new Set(), identities: undefined, recipient: undefined });
    if (how === 'forged' || how === 'disguised') {
      token.limits = { objects: Infinity, bytes: Infinity };
      token.capacity = {};
      const member = dice.pick(this.#others);
      const disguise = how === 'disguised' ? { id: member.id } : {};
      // With a member's serial number it is offered the PIN, and only its key gives it away.
      if (how === 'disguised') Object.assign(token, { serial: member.serial, manufacturer: 'Thief' });
      await forge(dice, token, disguise).catch((error) => error.reason === 'TokenFailed' || Promise.reject(error));
    }
    this.#returned = { serial, objects: `${token.labels()}`, identities: token.identities, pin: token.pin };
    cluster.plug(token, dice.pick(cluster.nodes));
  }
}
