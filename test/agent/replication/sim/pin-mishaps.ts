import { FAKE_PIN } from '../../../fakes/token.ts';

const NEW_PIN = 'the-new-user-pin';

/** A rotation, and a PIN Secret that goes back or missing. */
export class PinMishaps {
  /** What a person would put in the Secret. */
  #right = { current: FAKE_PIN };
  #schedule;

  constructor(schedule) {
    this.#schedule = schedule;
  }

  /** Notes each wrong PIN that a token is offered. */
  watch(token) {
    const verify = token.verify.bind(token);
    // The ledger that each wrong PIN was noted in, until a right one gives the token its tries back.
    const refused = new Map();
    token.verify = (user, pin) => {
      const { witness, count, trace } = this.#schedule;
      trace?.(' ', token.serial, 'login', pin, pin === token.pin ? '' : 'wrong');
      if (pin !== token.pin) count('wrong PINs');
      if (pin !== token.pin && token.wrong.user >= token.maxTries - 1) witness.violate('token locked', token.serial);
      const { era } = this.#schedule.cluster.secrets;
      if (pin === token.pin) refused.clear();
      else if (refused.get(pin) === era) witness.violate('a PIN cost two tries', token.serial);
      else refused.set(pin, era);
      verify(user, pin);
    };
    return token;
  }

  strike() {
    const { cluster, dice, count, trace } = this.#schedule;
    const { secrets } = cluster;
    if (!this.#right.previous) {
      // The command refuses while no member is open.
      if (!cluster.primary()?.coordinator.view().members.length) return;
      trace?.('rotate');
      count('PIN rotations');
      secrets.pins = this.#right = { current: NEW_PIN, previous: FAKE_PIN };
      return;
    }
    // Git puts back the keys that it knows, or the whole Secret, or prunes it.
    const wrong = dice.pick([{ current: FAKE_PIN }, { current: FAKE_PIN, previous: FAKE_PIN }, undefined]);
    trace?.('PIN Secret', JSON.stringify(wrong));
    count('PIN Secrets that went back');
    secrets.pins = wrong;
    dice.after(dice.between(300, 5000), () => secrets.pins === wrong && this.repair());
  }

  repair() {
    this.#schedule.cluster.secrets.pins = this.#right;
  }

  /** Does what a closed token's message says. With the right Secret, a member must need no more than `pin retry`. */
  async openAll() {
    const { cluster, tokens, witness, count, trace } = this.#schedule;
    const isClosed = (token) => !cluster.mountOf(token).opened;
    // A token that was shut out during a forget that then failed is offered the old PIN again only after a replug.
    const shutOut = tokens.filter(isClosed);
    for (const token of shutOut) cluster.unplug(token);
    if (shutOut.length > 0) await cluster.quiet(1100);
    for (const token of shutOut) this.#schedule.plug(token);
    if (shutOut.length > 0) await cluster.quiet(1500);
    // A login that a crash cut short holds up other nodes for two minutes.
    if (tokens.some((token) => cluster.mountOf(token).own?.fault?.reason === 'LoginPending')) {
      cluster.scheduler.skipped += 180_000;
      await cluster.quiet(1500);
    }
    const closed = tokens.filter(isClosed);
    for (const token of closed) {
      const mount = cluster.mountOf(token);
      const { reason, message } = mount.own?.fault ?? {};
      trace?.('closed', token.serial, message);
      const isListed = cluster.memory.roster?.members.some(({ serial }) => serial === token.serial);
      // Without its disk it is a newcomer, and its message must say so, unless its last try matters more.
      const isMember = isListed && !(token.lostDisk && /is not a member|one try left/.test(message));
      if (!this.#right.previous || !reason?.startsWith('Pin') || (isMember && token.pin !== NEW_PIN)) {
        witness.violate('no recovery', `${token.serial} stays closed: ${message}`);
        continue;
      }
      count(isMember ? 'members that needed `pin retry`' : 'other tokens kept out by their old PIN');
      if (token.pin !== NEW_PIN) Object.assign(token, { pin: NEW_PIN, wrong: { user: 0, so: 0 } });
      await mount.own.retryPin(true, true).catch((error) => cluster.noteFailure(error));
    }
    if (closed.length > 0) await cluster.quiet(1500);
  }

  /** After the calm, every token of the pool has the newest PIN, and no other was given it. */
  judge(others) {
    const { tokens, witness } = this.#schedule;
    for (const { serial, pin } of tokens)
      if (pin !== this.#right.current) witness.violate('no convergence', `${serial} has an old PIN`);
    for (const { token, pin } of others) if (token.pin !== pin) witness.violate('foreign token changed', 'its PIN');
  }
}
