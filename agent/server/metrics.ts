import { Histogram, type Registry } from 'prom-client';
import { newRegistry } from '../../platform/metrics.ts';
import { calls } from '../pkcs11/timing.ts';

/** What only an agent can measure. The state of its tokens is among the hooks' metrics. */
export function agentMetrics(device: string, node: string): Registry {
  const registry = newRegistry();
  const durations = new Histogram({
    name: 'hsm_secrets_pkcs11_duration_seconds',
    help: 'Time that a PKCS#11 module took, by operation and outcome.',
    labelNames: ['device', 'node', 'operation', 'outcome'],
    buckets: [0.001, 0.01, 0.1, 0.5, 2, 10],
    registers: [registry],
  });
  calls.on('call', (operation, succeeded, seconds) => {
    durations.observe({ device, node, operation, outcome: succeeded ? 'ok' : 'error' }, seconds);
  });
  return registry;
}
