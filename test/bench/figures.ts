import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { SECRETS } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import { Watch } from '../../platform/kube/watch.ts';

const TICKS_PER_SECOND = 100;
export const Named = z.object({ name: z.string(), namespace: z.string(), resourceVersion: z.string() });

export const percentile = (times, share) => times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1];
export const spread = (times) => `${percentile(times, 0.5).toFixed(0)} / ${percentile(times, 0.99).toFixed(0)}`;

const withChildren = (pid) => [
  pid,
  ...readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean),
];
const sumOver = (pid, of) => (pid ? withChildren(pid) : []).reduce((sum, each) => sum + of(each), 0);

export const residentOf = (pid) =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) / 1024;

/** The resident memory of a process and its children. */
export const mebibytesOf = (pid) => sumOver(pid, residentOf);

export const cpuSecondsOf = (pid) =>
  sumOver(pid, (each) => {
    const fields = readFileSync(`/proc/${each}/stat`, 'utf8').replace(/.*\) /s, '').split(' ');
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
