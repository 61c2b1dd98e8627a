import { setImmediate as turn } from 'node:timers/promises';
import { Dice, seeded } from '../../../seeded.ts';

/** Simulated time and seeded chance. Nothing else decides what happens next, so a seed replays exactly. */
export class Scheduler extends Dice {
  now = 0;
  /** Time that has gone by with nothing happening. */
  skipped = 0;
  /** The last is the next. */
  #events = [];

  constructor(seed) {
    super(seeded(seed));
  }

  /** The true time. */
  get elapsed() {
    return this.now + this.skipped;
  }

  after(ms, action) {
    const at = this.now + ms;
    this.#events.splice(this.#events.findLastIndex((event) => event.at > at) + 1, 0, { at, action });
  }

  sleep(ms) {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Moves time on until `work` has settled. Each event's consequences run out before the next event. */
  async run(work, withinMs = 600_000) {
    const progress = { settled: false };
    const note = () => (progress.settled = true);
    work.then(note, note);
    const deadline = this.now + withinMs;
    for (await turn(); !progress.settled; await turn()) {
      const event = this.#events.pop();
      if (!event || event.at > deadline) throw new Error('the work never finished');
      this.now = event.at;
      event.action();
    }
    return work;
  }
}
