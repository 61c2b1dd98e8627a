// One pool with its records on the node, measured again each time that it has grown.
import { setTimeout as delay } from 'node:timers/promises';
import { eventually } from '../suite.ts';
import { Product } from './contenders.ts';
import { acrossRuns, cpuSecondsOf, mebibytesOf, percentile, SETTLING_MS } from './figures.ts';

const SAMPLES = 200;
const IDLE_SECONDS = 30;
const PATIENCE_MS = 600_000;
const pathAt = (at) => `team-${Math.floor(at / 100)}/secret-${at}`;

async function timesOf(count, call) {
  const times = [];
  for (let sample = 0; sample < SAMPLES; sample++) {
    const began = performance.now();
    await call(pathAt((sample * 7919) % count));
    times.push(performance.now() - began);
    await delay(25);
  }
  return [0.5, 0.99].map((share) => percentile(times, share).toFixed(1)).join(' / ');
}

async function idleShareOf(pid) {
  await delay(SETTLING_MS);
  const before = cpuSecondsOf(pid);
  await delay(1000 * IDLE_SECONDS);
  return ((100 * (cpuSecondsOf(pid) - before)) / IDLE_SECONDS).toFixed(1);
}

async function measure(product, count) {
  const pidOf = (part) => product.processes.pidOf(product.parts[part]);
  const read = (path) => product.pools.choose(undefined).client.call('read', { path });
  const began = performance.now();
  process.kill(pidOf('agent'), 'SIGKILL');
  await eventually.passes(() => read(pathAt(count - 1)), PATIENCE_MS);
  return {
    'From killing the agent to the next read, s': ((performance.now() - began) / 1000).toFixed(1),
    'A write, median / p99, ms': await timesOf(count, (path) => product.write(path, `at ${began}`)),
    'A read, median / p99, ms': await timesOf(count, read),
    'Memory of the agent and its worker, MiB': mebibytesOf(pidOf('agent')).toFixed(0),
    'Memory of the hooks, MiB': mebibytesOf(pidOf('hooks')).toFixed(0),
    'Idle: the agent and its worker, % of a core': await idleShareOf(pidOf('agent')),
  };
}

/** Filling the pool takes most of the time, so the runs share one. */
export async function growingDisk(counts, runs) {
  const product = new Product();
  try {
    await product.start({ storage: 'node' });
    product.release();
    const columns = {};
    let stored = 0;
    for (const count of counts) {
      while (stored < count) await product.seed(pathAt(stored++));
      const all = [];
      while (all.length < runs) all.push(await measure(product, count));
      columns[`${count} secrets`] = acrossRuns(all);
    }
    return columns;
  } finally {
    await product.stop();
  }
}
