// How long one namespace's write takes to reach its Secret, and /healthz to answer, while another namespace is busy.
import { setTimeout as delay } from 'node:timers/promises';
import * as z from 'zod';
import { HSM_SECRETS, pathOf } from '../../api/kube/resource.ts';
import { exchange } from '../../platform/http/client.ts';
import { hsmSecret } from '../e2e/cluster.ts';
import { Arrivals, spread } from './figures.ts';

const [TEMPLATES, WRITERS, CHANGES] = [60, 40, 40];
/** Nearly all the steps that a template may take. */
export const HEAVY = '{{ range until 700 }}{{ range until 700 }}{{ end }}{{ end }}{{ .password }}';

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export async function noisyNamespace(stack) {
  for (const namespace of ['quiet', 'noisy']) await stack.kubectl(`create namespace ${namespace}`);
  await stack.deliver('quiet/db', { password: 'first' });
  await stack.store('noisy/db', { password: 'first' });
  const arrivals = new Arrivals(stack.kube);
  await arrivals.watch.synced;
  let sent = 0;

  async function measure() {
    const [changes, probes] = [[], []];
    while (changes.length < CHANGES) {
      const password = `${++sent}`;
      changes.push(
        await timed(() => Promise.all([arrivals.of('quiet/db', password), stack.store('quiet/db', { password })])),
      );
      probes.push(await timed(() => exchange(new URL(`http://${stack.info.metrics}/healthz`), {})));
      await delay(100);
    }
    return { 'From a write to its Secret': spread(changes), '/healthz': spread(probes) };
  }

  async function besideWriters() {
    const ending = new AbortController();
    let written = 0;
    const writers = Array.from({ length: WRITERS }, async () => {
      while (!ending.signal.aborted) await stack.store('noisy/flap', { count: `${++written}` });
    });
    const figures = await measure().finally(() => ending.abort());
    await Promise.all(writers);
    return { ...figures, "The noisy namespace's work": `${written} writes` };
  }

  async function besideTemplates() {
    const keys = Array.from({ length: TEMPLATES }, (_, at) => `noisy/heavy-${at}`);
    const spec = { hsmPath: 'noisy/db', template: { data: { password: HEAVY } } };
    const [began, delivered] = [performance.now(), Promise.all(keys.map((key) => arrivals.of(key, 'first')))];
    await Promise.all(keys.map((key) => stack.kube.create(HSM_SECRETS, hsmSecret(key, spec))));
    const figures = await measure();
    const seconds = (Math.max(...(await delivered)) - began) / 1000;
    await stack.kube.request('DELETE', pathOf(HSM_SECRETS, { namespace: 'noisy' }), z.any());
    return { ...figures, "The noisy namespace's work": `delivered in ${seconds.toFixed(0)} s` };
  }

  try {
    // The first round only warms the processes up.
    await measure();
    return {
      Alone: await measure(),
      [`Beside ${WRITERS} writers`]: await besideWriters(),
      [`Beside ${TEMPLATES} heavy templates`]: await besideTemplates(),
    };
  } finally {
    arrivals.watch.stop();
  }
}
