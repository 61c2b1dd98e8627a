import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import * as z from 'zod';
import { SECRETS } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import { Watch } from '../../platform/kube/watch.ts';

const TICKS_PER_SECOND = 100;
/** After work, an agent's report follows within three seconds, and V8 collects garbage for about twenty. */
export const SETTLING_MS = 25_000;
export const Named = z.object({ name: z.string(), namespace: z.string(), resourceVersion: z.string() });

export const percentile = (times, share) => times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1];
export const spread = (times) => `${percentile(times, 0.5).toFixed(0)} / ${percentile(times, 0.99).toFixed(0)}`;

/** The fields after the command's name. The first is the state. */
const statOf = (pid) => readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /s, '').split(' ');
/** A child that has exited stays listed until its parent waits for it, but has no memory to read. */
const isLive = (pid) => pid && statOf(pid)[0] !== 'Z';
const withChildren = (pid) => [
  pid,
  ...readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(isLive),
];
const sumOver = (pid, of) => (pid ? withChildren(pid) : []).reduce((sum, each) => sum + of(each), 0);

/** The proportional set size of a process and its children: a page that several processes share is split among them. */
export const mebibytesOf = (pid) =>
  sumOver(pid, (each) => Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${each}/smaps_rollup`, 'utf8'))[1]) / 1024);

const NUMBER = /\d+(?:\.\d+)?/g;

/** One set of figures from those of several runs: each number becomes their median, with the least and the most. */
export function acrossRuns(runs) {
  const merged = (measure) => {
    const numbers = runs.map((figures) => `${figures[measure]}`.match(NUMBER));
    return `${runs[0][measure]}`.replaceAll(NUMBER, () => {
      const all = numbers.map((each) => each.shift());
      const [least, median, most] = [Number.MIN_VALUE, 0.5, 1].map((share) => percentile(all, share));
      return least === most ? median : `${median} (${least}–${most})`;
    });
  };
  return Object.fromEntries(Object.keys(runs[0]).map((measure) => [measure, merged(measure)]));
}

export const cpuSecondsOf = (pid) =>
  sumOver(pid, (each) => {
    const fields = statOf(each);
    return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
  });

/** Sees every Secret's key `password` change. */
export class Arrivals extends EventEmitter {
  writes = 0;

  constructor(kube) {
    super();
    this.setMaxListeners(0);
    const onChange = (secret) => {
      if (!secret?.data.password) return;
      this.first ??= performance.now();
      this.writes++;
      this.emit(`${keyOf(secret.metadata)} ${atob(secret.data.password)}`, performance.now());
    };
    const schema = z.object({ metadata: Named, data: z.object({ password: z.string().optional() }).default({}) });
    this.watch = new Watch(kube, { resource: SECRETS, schema, onChange });
  }

  /** Resolves to when the Secret is seen to hold the value. */
  of = async (key, value) => (await once(this, `${key} ${value}`, { signal: AbortSignal.timeout(600_000) }))[0];
}
