// Follows the memory and descriptors of the hooks and the agents.
import { readdirSync } from 'node:fs';
import { PODS } from '../../api/kube/resource.ts';
import { residentOf } from '../bench/figures.ts';

const mebibytesIn = (metrics, name) => Number(new RegExp(`^${name} (\\d+)$`, 'm').exec(metrics)[1]) / 2 ** 20;

/** By process, the function that samples its memory, the samples, and the function that counts its descriptors. */
export async function samplersOn(stack) {
  const agents = (await stack.list(PODS, 'hsm-secrets')).filter(({ metadata }) => !metadata.deletionTimestamp);
  const addresses = [
    ['hooks', stack.info.metrics],
    ...agents.map(({ spec, status }) => [`hsm-secrets.dev-discovery.${spec.nodeName}`, `${status.podIP}:9091`]),
  ];
  return addresses.map(([name, address]) => {
    const taken = [];
    async function sample() {
      const [pid, metrics] = [stack.processes.pidOf(name), await stack.metrics(address).catch(() => undefined)];
      if (!pid || !metrics) return;
      const heap = ['heap_size_used', 'external_memory'].map((part) => mebibytesIn(metrics, `nodejs_${part}_bytes`));
      taken.push({ pid, heap: heap[0] + heap[1], resident: residentOf(pid) });
    }
    const descriptors = () => readdirSync(`/proc/${stack.processes.pidOf(name)}/fd`).length;
    return { name, taken, sample, descriptors };
  });
}

/**
 * Memory rises and falls with each collection, so its median says little. The heap's lowest point is what is live, and
 * the highest resident size covers what is outside the heap.
 */
export function summaryOf(samples) {
  const of = (figure) => samples.map((sample) => sample[figure]);
  return {
    heap: Math.round(Math.min(...of('heap'))),
    resident: Math.round(Math.max(...of('resident'))),
  };
}
