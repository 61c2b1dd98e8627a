import { Counter, Gauge, Histogram } from 'prom-client';
import { newRegistry } from '../../platform/metrics.ts';

/** The code of a call whose caller left before the answer, as proxies log it. */
export const GAVE_UP = 499;
/** Metacontroller's default, which our controllers keep. */
const WEBHOOK_TIMEOUT_MS = 10_000;

/** What the hooks count as it happens. */
export class Metrics {
  readonly registry = newRegistry();
  readonly #hooks = new Histogram({
    name: 'hsm_secrets_hook_duration_seconds',
    help: 'Time to answer Metacontroller, by controller and status code. 429 means that nothing needed changing, and 499 that it stopped waiting.',
    labelNames: ['controller', 'code'],
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
    registers: [this.registry],
  });
  readonly #lastSuccess = new Gauge({
    name: 'hsm_secrets_hook_last_success_timestamp_seconds',
    help: 'When a hook last answered Metacontroller. That of hsmdevice is called at least once a minute.',
    labelNames: ['controller'],
    registers: [this.registry],
  });
  readonly agentReads = new Counter({
    name: 'hsm_secrets_agent_reads_total',
    help: 'Secrets read from agents for delivery.',
    registers: [this.registry],
  });
  readonly serverRequests = new Counter({
    name: 'hsm_secrets_server_requests_total',
    help: 'Requests to KMS and Vault servers, by the status of the answer, or the reason that there was none.',
    labelNames: ['source', 'outcome'],
    registers: [this.registry],
  });
  readonly certificates = new Counter({
    name: 'hsm_secrets_certificates_total',
    help: 'Requests that an HSMIssuer has answered, as issued or refused.',
    labelNames: ['issuer', 'outcome'],
    registers: [this.registry],
  });
  readonly deliveryDelay = new Histogram({
    name: 'hsm_secrets_delivery_delay_seconds',
    help: "Time from an agent's announcement of a change until the HSMSecret reports it delivered.",
    buckets: [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60],
    registers: [this.registry],
  });

  timeHook(controller: string): (code: number) => void {
    const started = performance.now();
    return (answered) => {
      const ms = performance.now() - started;
      // A process that was busy or frozen answers before it notices that the caller has left.
      const code = ms < WEBHOOK_TIMEOUT_MS ? answered : GAVE_UP;
      this.#hooks.observe({ controller, code }, ms / 1000);
      if (code === 200 || code === 429) this.#lastSuccess.setToCurrentTime({ controller });
    };
  }
}
