import type { Express } from 'express';
import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import { newApp } from './http/server.ts';

export function newRegistry(): Registry {
  const registry = new Registry();
  // Sampling the event loop every 10 ms, the default, is most of an idle process's work.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  // These are gauges named like counters, which Prometheus' linter refuses.
  for (const name of ['handles', 'requests', 'resources']) registry.removeSingleMetric(`nodejs_active_${name}_total`);
  return registry;
}

export type Sample = [labels: Record<string, string>, value: number | undefined];

/** A gauge that is computed at each scrape, so a series ends when its subject does. */
export function derivedGauge(
  registry: Registry,
  name: string,
  help: string,
  labelNames: string[],
  samples: () => Sample[],
): Gauge {
  return new Gauge({
    name,
    help,
    labelNames,
    registers: [registry],
    collect() {
      this.reset();
      for (const [labels, value] of samples()) if (value !== undefined) this.set(labels, value);
    },
  });
}

/** What the kubelet and Prometheus ask. It needs no token, and tells no path or value. */
export function monitoringApp(registry: Registry, isReady: () => boolean): Express {
  return newApp()
    .get('/healthz', (_request, response) => void response.send('ok'))
    .get('/readyz', (_request, response) => void response.sendStatus(isReady() ? 200 : 503))
    .get(
      '/metrics',
      async (_request, response) => void response.type(registry.contentType).send(await registry.metrics()),
    );
}
