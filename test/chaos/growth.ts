// Follows the memory and descriptors of the hooks and the agents.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { percentile } from '../bench/figures.ts';
import { eventually } from '../suite.ts';

const MIB = 2 ** 20;
/** Above what requests under way account for. Compiled code is left out, since V8 goes on optimising for a long time. */
export const LEAK_MIB = 1;

/** The environment that puts probe.cjs into a stack that is started with it. */
export const probing = (folder) => ({
  CHAOS_PROBES: folder,
  NODE_OPTIONS: `--require ${JSON.stringify(join(import.meta.dirname, 'probe.cjs'))}`,
});

/** For one process, the function that samples its memory, the samples, and the function that counts its descriptors. */
export function samplerOf(stack, folder, name) {
  const taken = [];
  async function sample() {
    const pid = stack.processes.pidOf(name);
    if (!pid) return;
    const file = join(folder, `${pid}`);
    rmSync(file, { force: true });
    process.kill(pid, 'SIGUSR2');
    const { heapUsed, external, rss, code } = await eventually(() => JSON.parse(readFileSync(file, 'utf8')));
    taken.push({
      pid,
      at: performance.now(),
      live: (heapUsed + external - code) / MIB,
      code: code / MIB,
      resident: rss / MIB,
    });
  }
  const descriptors = () => readdirSync(`/proc/${stack.processes.pidOf(name)}/fd`).length;
  return { name, taken, sample, descriptors };
}

/** The median slope between any two samples, which a few busy moments do not move. */
function slopeOf(samples) {
  const slopes = samples.flatMap((a, at) => samples.slice(at + 1).map((b) => (b.live - a.live) / (b.at - a.at)));
  return percentile(slopes, 0.5);
}

/** How many MiB leaked while the samples were taken. Warming up levels off and a leak does not, so the flatter half counts. */
export function leakIn(samples) {
  const middle = Math.floor(samples.length / 2);
  return (
    Math.min(...[samples.slice(0, middle + 1), samples.slice(middle)].map(slopeOf)) *
    (samples.at(-1).at - samples[0].at)
  );
}

/** The highest resident size of the last third, over that of the third before. It covers what is outside the heap. */
export function residentGrowthIn(samples) {
  const third = Math.ceil(samples.length / 3);
  const highest = (some) => Math.max(...some.map(({ resident }) => resident));
  return highest(samples.slice(-third)) / highest(samples.slice(-2 * third, -third));
}
