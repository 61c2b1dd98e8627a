// A FAKE of what outlives an agent: the PIN Secret and the state Secret. Every token that opens joins its roster.
import { selectSlots } from '../../../agent/discovery/selection.ts';
import { memoryLedger } from '../../../agent/pin/ledger.ts';
import { PoolPins } from '../../../agent/pin/pool-pins.ts';
import { Token } from '../../../agent/discovery/token.ts';
import { REAL_WORLD } from '../../../agent/world.ts';
import { Fault } from '../../../api/fault.ts';
import { pinOf } from '../../../api/pin.ts';
import { settingsOf } from '../../../api/wire/agent-settings.ts';
import { log } from '../../../platform/log.ts';
import { FakeToken } from '../../fakes/token.ts';

log.level = process.env.LOG_LEVEL ?? 'silent';

export class Cluster {
  /** As saved in the Secret. */
  pin;
  previous;
  now = 0;
  soPin;
  provisioning = new Set();
  /** Called before each write to the state Secret. It may throw. */
  onWrite;
  ledger = memoryLedger();
  /** With a fixed salt, so that tests share their digests. */
  records = { salt: 'salt', tokens: [], retired: [] };
  pool = 'ours';
  members = [];

  constructor(pin) {
    this.pin = pin;
  }

  /** What a Token, a ModuleScanner or a TokenDiscovery on this node is given. `spec` is an HSMDevice's. */
  context(node = 'node-1', spec = { discovery: { slots: true } }) {
    const settings = settingsOf(spec);
    const writing =
      (write) =>
      async (...args) => {
        this.onWrite?.();
        return write(...args);
      };
    const store = {
      current: () => ({ roster: { pool: this.pool, members: this.members, stamp: [0, 0, 0], forgotten: [] } }),
      pinRecords: () => this.records,
      updatePinRecords: writing((change) => void (this.records = change(this.records))),
    };
    return {
      node,
      poolPins: new PoolPins(store, { peek: (key) => this.ledger.peek(key) }),
      settings,
      deviceName: 'device',
      capacity: settings.capacity,
      history: settings.history,
      world: { ...REAL_WORLD, now: () => this.now, grace: async () => undefined },
      pins: () => {
        if (this.pin === undefined) throw new Fault('PinMissing', 'there is no PIN');
        return { current: pinOf(this.pin), previous: this.previous, source: 'the Secret' };
      },
      ledger: {
        keys: () => this.ledger.keys(),
        peek: (key) => this.ledger.peek(key),
        update: writing((key, change) => this.ledger.update(key, change)),
      },
      notes: {
        soPin: () => this.soPin,
        isProvisioning: (place) => this.provisioning.has(place),
        beginProvisioning: writing((place) => {
          this.provisioning.add(place);
          return (this.soPin ??= '0123456789abcdef');
        }),
        endProvisioning: writing((place) => void this.provisioning.delete(place)),
      },
      onChange: ({ opened, serial }) => {
        const { id, roster } = opened?.tokenReplica.membership ?? {};
        if (id && !roster && !this.members.some((member) => member.id === id)) this.members.push({ id, serial });
      },
      onTokens() {},
    };
  }

  /** The module's first token, as an agent that has just started has it. */
  async start(module, node) {
    const [found] = selectSlots(await module.exclusively(() => module.call('slots')), {}, undefined).found;
    return new Token(module, found, this.context(node));
  }

  forget(serial) {
    this.members = this.members.filter((member) => member.serial !== serial);
  }

  /** Gives the function that restores both Secrets, as a restore of etcd would. */
  snapshot() {
    const { pin, previous, records, members } = this;
    const logins = new Map(this.ledger.keys().map((key) => [key, this.ledger.peek(key)]));
    const kept = [...members];
    return () => {
      Object.assign(this, { pin, previous, records, members: [...kept] });
      this.ledger = memoryLedger((key) => logins.get(key) ?? { attempts: [] });
      const { keys } = this.ledger;
      this.ledger.keys = () => [...new Set([...logins.keys(), ...keys()])];
    };
  }

  rotateTo(pin) {
    [this.pin, this.previous] = [pin, this.pin];
  }
}

/** Tends a token as its agent does each second, and resolves to the state of its PIN. */
export async function tended(token, times = 3) {
  for (let time = 0; time < times; time++) {
    await token.tend(true).catch((error) => {
      if (!(error instanceof Fault)) throw error;
    });
  }
  return token.state().pin;
}

/** A card that lists every wrong PIN, which its own counter forgets at a right one. */
export function countingCard(options) {
  const card = new FakeToken({ mistakes: 0, refused: [], ...options });
  const verify = card.verify.bind(card);
  card.verify = (user, pin) => {
    if (pin !== card.pin) card.mistakes = card.refused.push(pin);
    verify(user, pin);
  };
  return card;
}
