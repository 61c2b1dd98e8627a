import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { KubeObject, ObjectMeta } from '../../api/kube/object.ts';
import { NAMESPACES, type Resource, selectorOf } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';

const NAME = 'hsm-secrets';
const resource = (kind: string, plural: string, version = 'v1'): Resource => ({
  apiVersion: `monitoring.coreos.com/${version}`,
  kind,
  plural,
});
const PROMETHEUS = resource('Prometheus', 'prometheuses');

/** Each object of ours, the fields by which it is selected, and the kinds that can select it. */
const MONITORED = [
  {
    ours: resource('PodMonitor', 'podmonitors'),
    fields: ['podMonitorSelector', 'podMonitorNamespaceSelector'],
    readers: [PROMETHEUS, resource('PrometheusAgent', 'prometheusagents', 'v1alpha1')],
  },
  {
    ours: resource('PrometheusRule', 'prometheusrules'),
    fields: ['ruleSelector', 'ruleNamespaceSelector'],
    readers: [PROMETHEUS, resource('ThanosRuler', 'thanosrulers')],
  },
] as const;

const Selector = z.object({
  matchLabels: z.record(z.string(), z.string()).default({}),
  matchExpressions: z
    .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).default([]) }))
    .default([]),
});
type Selector = z.infer<typeof Selector>;
const Reader = z.object({ kind: z.string(), metadata: ObjectMeta, spec: z.record(z.string(), z.unknown()) });
type Reader = z.infer<typeof Reader>;

function matches({ matchLabels, matchExpressions }: Selector, labels: Record<string, string>): boolean {
  const holds = ({ key, operator, values }: Selector['matchExpressions'][number]): boolean => {
    const value = labels[key];
    const found = value !== undefined && (!operator.endsWith('In') || values.includes(value));
    return found === (operator === 'In' || operator === 'Exists');
  };
  return Object.entries(matchLabels).every(([key, value]) => labels[key] === value) && matchExpressions.every(holds);
}

/** What would make `reader` select the object, or nothing if it does. */
function fixFor(
  reader: Reader,
  [field, namespaceField]: readonly [string, string],
  object: KubeObject,
  namespace: KubeObject,
): string | undefined {
  const [own, ofNamespace] = [field, namespaceField].map((name) => Selector.safeParse(reader.spec[name]).data);
  const whose = `of ${reader.kind} ${keyOf(reader.metadata)}`;
  const { name } = namespace.metadata;
  const label = (what: string, selector: Selector, named: string, command: string): string =>
    selector.matchExpressions.length > 0
      ? `label ${what} to match spec.${named} ${whose}`
      : `to match spec.${named} ${whose}, run \`kubectl ${command} --overwrite ${selectorOf(selector.matchLabels).replaceAll(',', ' ')}\``;
  // A missing selector takes no object, and a missing namespace selector only the reader's own namespace.
  if (!own) return `set spec.${field} ${whose}`;
  if (!ofNamespace && reader.metadata.namespace !== name) return `set spec.${namespaceField} ${whose}`;
  if (ofNamespace && !matches(ofNamespace, namespace.metadata.labels))
    return label(`namespace ${name}`, ofNamespace, namespaceField, `label namespace ${name}`);
  if (matches(own, object.metadata.labels)) return undefined;
  const command = `-n ${name} label podmonitor,prometheusrule ${NAME}`;
  return `${label('it', own, field, command)}, and keep that in the chart's monitoring.labels or your kustomization`;
}

async function check(kube: Kube, namespace: string): Promise<string> {
  const unlessNoSuchKind = (error: unknown): Reader[] => {
    if (isFault(error, 'NotFound')) return [];
    throw error;
  };
  const findings: string[] = [];
  for (const { ours, fields, readers } of MONITORED) {
    const object = await kube.get(ours, { namespace, name: NAME }, KubeObject);
    const home = object && (await kube.get(NAMESPACES, { name: namespace }, KubeObject));
    if (!object || !home) continue;
    const found = (await Promise.all(readers.map((kind) => kube.list(kind, Reader).catch(unlessNoSuchKind)))).flat();
    const fixes = found.map((reader) => fixFor(reader, fields, object, home));
    const reader = found.find((_, at) => fixes[at] === undefined);
    if (found.length > 0 && !reader)
      throw new Fault(
        'NotFound',
        `no Prometheus selects ${ours.kind} ${keyOf(object.metadata)}; ${fixes.join('; or ')}`,
      );
    // Other collectors read these kinds too, by rules of their own.
    findings.push(
      `${reader ? `${reader.kind} ${keyOf(reader.metadata)} selects` : 'there is no Prometheus for'} the ${ours.kind}`,
    );
  }
  return findings.join(', and ') || 'no PodMonitor is installed; see docs/monitoring.md';
}

/** A PodMonitor or PrometheusRule that no Prometheus selects is ignored, and nothing else says so. */
export const checkMonitoring = (kube: Kube, namespace: string): Promise<string> =>
  check(kube, namespace).catch((error: unknown) => {
    if (isFault(error, 'Forbidden')) return `not checked: ${error.message}`;
    throw error;
  });
