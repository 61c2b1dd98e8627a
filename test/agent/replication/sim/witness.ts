import { isRefused, recorded } from './rollback.ts';
import { decoded } from './cluster.ts';

/** The marker of a path that is not there. */
export const ABSENT = 'absent';
/** The marker of whatever another cluster wrote. */
export const FOREIGN = 'foreign';

/**
 * Judges what clients saw, by what they asked and when. It knows nothing of how records are ordered.
 *
 * Every write sets the key `by` to a marker, so a read tells which write it shows. A write is `pending`, `acknowledged`,
 * `refused` (it must never show) or `doubtful` (it may show, until a later write is acknowledged).
 */
export class Witness {
  violations = [];
  writes = [];
  #tick = 0;
  #delivered = new Map();
  /** What reads with a majority have shown. */
  #shown = [];
  #count;

  constructor(count) {
    this.#count = count;
  }

  /** The moments of all events are distinct, and in order. */
  moment() {
    return ++this.#tick;
  }

  violate(rule, detail) {
    this.violations.push({ rule, detail });
  }

  begin(details) {
    const write = { ...details, began: this.moment(), ended: Infinity, state: 'pending' };
    this.writes.push(write);
    return write;
  }

  end(write, state, written) {
    if (write.state !== 'pending') return;
    Object.assign(write, { state, written, ended: this.moment() });
    if (state !== 'acknowledged' || !written.changed) return;
    for (const other of this.#acknowledged(write.path)) {
      if (other === write || !other.written.changed) continue;
      const pair = `${other.marker} and ${write.marker} at ${write.path}`;
      if (write.ifVersion > 0 && other.ifVersion === write.ifVersion) this.violate('compare-and-set won twice', pair);
      else if (other.written.version === written.version) this.violate('one version acknowledged twice', pair);
    }
  }

  /** A forced forget gives up the acknowledged writes that `isKept` denies. */
  giveUp(isKept) {
    this.givenUp = true;
    for (const write of this.writes) {
      if (write.state === 'pending') write.exposed = isKept;
      if (write.state !== 'acknowledged' || isKept(write)) continue;
      write.state = 'doubtful';
      this.#count('writes given up by a forced forget');
    }
  }

  /** A read that began at `began`. Without a `reading`, it said "absent". */
  sawRead(path, began, reading) {
    const values = reading && decoded(reading.record.data);
    const marker = values?.by ?? ABSENT;
    if (marker === FOREIGN) return this.violate('foreign value served', path);
    const sources = this.#sources(path, marker);
    if (sources.length === 0) return this.violate('a refused write took effect', `${marker} at ${path}`);
    if (sources.every(({ state }) => state === 'doubtful')) this.#count('reads of an unconfirmed write');
    if (reading) this.#deliver(path, reading, marker);
    if (reading && !reading.quorate) return;
    const done = this.#acknowledged(path).filter(({ ended }) => ended < began);
    const lost =
      done.find((write) => sources.every((source) => source.ended < write.began)) ??
      done.find(({ adds }) => adds && !values?.[adds]);
    if (!lost) return;
    const rule = !reading ? 'false absence' : lost.marker === ABSENT ? 'delete undone' : 'acknowledged write lost';
    this.violate(rule, `${path} showed ${marker} after ${lost.marker}, version ${lost.written.version}`);
  }

  /** Once a read with a majority has shown a write, no later one shows what was there before that write. */
  sawInOrder(path, began, reading) {
    if (this.givenUp || (reading && !reading.quorate)) return;
    const marker = (reading && decoded(reading.record.data).by) ?? ABSENT;
    const sources = this.#sources(path, marker);
    const isBefore = (write) => sources.every(({ state, ended }) => state !== 'doubtful' && ended < write.began);
    const newer = this.#shown.find(
      (read) => read.path === path && read.ended < began && this.#sources(path, read.marker).every(isBefore),
    );
    if (newer) this.violate('a read went back', `${path} showed ${marker} after a read of ${newer.marker}`);
    this.#shown.push({ path, marker, ended: this.moment() });
  }

  #acknowledged(path) {
    return this.writes.filter((write) => write.path === path && write.state === 'acknowledged');
  }

  #sources(path, marker) {
    const writes = this.writes.filter(
      (write) => write.path === path && write.marker === marker && write.state !== 'refused',
    );
    return marker === ABSENT ? [{ began: 0, ended: 0 }, ...writes] : writes;
  }

  /** What the hooks do with a reading. */
  #deliver(path, reading, marker) {
    const held = this.#delivered.get(path);
    if (isRefused(held?.revision, reading, held?.marker === marker)) return this.#count('older values held back');
    if (held && held.marker !== marker) {
      this.#count('deliveries');
      const newer = this.#sources(path, held.marker).filter(({ began }) => began < held.at);
      const isBefore = (a, b) => a.ended < b.began && [a, b].some(({ state }) => state === 'acknowledged');
      if (this.#sources(path, marker).every((source) => newer.every((write) => isBefore(source, write))))
        this.violate('delivered value went backwards', `${path} went from ${held.marker} to ${marker}`);
    }
    this.#delivered.set(path, { revision: recorded(reading), marker, at: this.moment() });
  }
}
