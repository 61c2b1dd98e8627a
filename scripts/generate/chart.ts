// The chart is the kustomize output, with the fields below handed over to values.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import type { Manifest } from '../../api/kube/object.ts';
import { OPERATOR_NAMESPACE } from '../../api/names.ts';
import { PART_LABEL, PARTS } from '../../api/parts.ts';
import { yamlOf } from '../../cli/yaml.ts';
import { version } from '../../platform/package.ts';
import { rendered } from './manifests.ts';

const Anything = z.looseObject({});
const Names = z.record(z.string(), z.string());
// Helm removes a value that is set to null, so whatever may be empty may be missing.
const Values = z.strictObject({
  enabled: z.boolean().nullish().describe('For the `condition` of a chart that depends on this one.'),
  image: z.strictObject({
    repository: z.string().min(1).describe('No image is published: build one, and name it here.'),
    tag: z.union([z.string(), z.number()]).nullish().describe("Empty means the chart's appVersion."),
    pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']).nullish(),
  }),
  imagePullSecrets: z.array(z.strictObject({ name: z.string() })).nullish(),
  replicas: z.int().min(1).nullish(),
  resources: Anything.nullish().describe("Of the hooks' container."),
  nodeSelector: Names.nullish(),
  tolerations: z.array(Anything).nullish(),
  affinity: Anything.nullish(),
  priorityClassName: z.string().nullish(),
  podAnnotations: Names.nullish(),
  podLabels: Names.nullish(),
  deviceNamespaces: z
    .array(z.string().regex(/^[a-z0-9-]+$/))
    .nullish()
    .describe('Further namespaces in which an HSMDevice works.'),
  without: z
    .array(z.enum(Object.keys(PARTS)))
    .nullish()
    .describe('Parts to leave out, with their CRDs and rights.'),
  engine: z.strictObject({
    mode: z.enum(['dedicated', 'shared']).describe('Whether the operator brings its own Metacontroller.'),
    image: z.string(),
    resources: Anything.nullish(),
  }),
  networkPolicy: z.strictObject({ enabled: z.boolean() }),
  monitoring: z.strictObject({
    enabled: z.boolean().describe("Needs the Prometheus Operator's CRDs."),
    labels: Names.nullish().describe('For the PodMonitor and the PrometheusRule.'),
  }),
  global: Anything.nullish(),
});

const Container = z.looseObject({
  name: z.string(),
  image: z.string(),
  args: z.array(z.string()),
  resources: Anything,
});
const Deployment = z.looseObject({
  spec: z.looseObject({
    replicas: z.unknown(),
    template: z.looseObject({
      metadata: z.object({ labels: Names, annotations: Names.optional() }),
      spec: z.looseObject({ containers: z.array(Container), initContainers: z.array(Container).optional() }),
    }),
  }),
});

/** Marks a field that becomes a template action. */
const action = (expression: string): string => `<<${expression}>>`;
const value = (path: string): string => action(`toJson $.Values.${path}`);

/** Labels for a monitoring object: the user's, over those that a Prometheus of the cluster selects by, over ours. */
const MONITORING_LABELS = `{{- define "hsm-secrets.monitoringLabels" }}
{{- $root := index . 0 }}{{ $selector := index . 1 }}{{ $selected := dict }}
{{- if $root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus" }}
{{- range (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items }}
{{- $selected = $selected | default (dig "spec" $selector "matchLabels" dict .) }}
{{- end }}
{{- end }}
{{- merge (dict) ($root.Values.monitoring.labels | default dict) $selected (index . 2) | toJson }}
{{- end }}
`;

/** YAML reads an unquoted tag as a number, which keeps the digits of 20261231 but makes 1.1 of 1.10. */
const IMAGE = `{{- define "hsm-secrets.image" }}
{{- $tag := .Values.image.tag }}
{{- if kindIs "invalid" $tag }}{{ $tag = "" }}{{ end }}
{{- if not (kindIs "string" $tag) }}
{{- $tag = toJson $tag }}
{{- if not (regexMatch "^[0-9]{1,15}$" $tag) }}{{ fail "image.tag was read as a number, which may have changed it; put it in quotes" }}{{ end }}
{{- end }}
{{- printf "%s:%s" .Values.image.repository ($tag | default .Chart.AppVersion) | quote }}
{{- end }}
`;

const dict = (map: Record<string, string> = {}): string =>
  `(dict ${Object.entries(map)
    .flatMap((pair) => pair.map((text) => `\`${text}\``))
    .join(' ')})`;
/** Ours win, since selectors depend on them. */
const merged = (ours: Record<string, string> | undefined, path: string): string =>
  action(`merge ${dict(ours)} ($.Values.${path} | default dict) | toJson`);

function monitoringLabels({ kind, metadata }: Manifest): string {
  const selector = kind === 'PodMonitor' ? 'podMonitorSelector' : 'ruleSelector';
  return action(`include \`hsm-secrets.monitoringLabels\` (list $ \`${selector}\` ${dict(metadata.labels)})`);
}

const OUR_IMAGE = action('include `hsm-secrets.image` $');
const LIST_FLAGS = new Map(Object.entries({ '--device-namespaces=': 'deviceNamespaces', '--without=': 'without' }));
const openFlag = (flag: string): string =>
  LIST_FLAGS.has(flag) ? action(`print \`${flag}\` (join \`,\` $.Values.${LIST_FLAGS.get(flag)}) | quote`) : flag;

function openDeployment(manifest: Manifest): object {
  const { spec, ...rest } = Deployment.parse(manifest);
  const open = (container: z.infer<typeof Container>): object => ({
    ...container,
    imagePullPolicy: value('image.pullPolicy'),
    ...(container.name === 'metacontroller'
      ? { image: value('engine.image'), resources: value('engine.resources') }
      : { image: OUR_IMAGE, resources: value('resources'), args: container.args.map(openFlag) }),
  });
  const pod = spec.template.spec;
  const settings = Object.fromEntries(
    ['imagePullSecrets', 'nodeSelector', 'tolerations', 'affinity', 'priorityClassName'].map((name) => [
      name,
      value(name),
    ]),
  );
  const { labels, annotations } = spec.template.metadata;
  const metadata = { labels: merged(labels, 'podLabels'), annotations: merged(annotations, 'podAnnotations') };
  const containers = { containers: pod.containers.map(open), initContainers: pod.initContainers?.map(open) };
  return {
    ...rest,
    spec: {
      ...spec,
      replicas: value('replicas'),
      template: { metadata, spec: { ...pod, ...settings, ...containers } },
    },
  };
}

function templateOf(manifest: Manifest): string {
  const { kind, metadata } = manifest;
  const labelled = manifest.apiVersion.startsWith('monitoring.')
    ? { ...manifest, metadata: { ...metadata, labels: monitoringLabels(manifest) } }
    : manifest;
  const text = yamlOf(kind === 'Deployment' ? openDeployment(manifest) : labelled)
    .replaceAll('{{', '{{ "{{" }}')
    .replaceAll(new RegExp(`namespace: ${OPERATOR_NAMESPACE}$`, 'gm'), 'namespace: {{ $.Release.Namespace | quote }}')
    .replaceAll(/"?<<(.*?)>>"?/g, '{{ $1 }}');
  const part = metadata.labels?.[PART_LABEL];
  if (part) return `{{- if not (has "${part}" $.Values.without) }}\n---\n${text}{{- end }}\n`;
  if (kind === 'NetworkPolicy') return `{{- if $.Values.networkPolicy.enabled }}\n---\n${text}{{- end }}\n`;
  const inEachDeviceNamespace = (body: string): string =>
    `{{- range prepend ($.Values.deviceNamespaces | default list) $.Release.Namespace | uniq }}\n${body}{{- end }}\n`;
  if (kind === 'ClusterRoleBinding' && metadata.name === 'hsm-secrets-token-review') {
    const [head, subject = ''] = text.split(/(?<=\nsubjects:\n)/);
    return `---\n${head}${inEachDeviceNamespace(subject.replace(OPERATOR_NAMESPACE, '{{ . }}'))}`;
  }
  if (kind !== 'RoleBinding' || metadata.name !== 'hsm-secrets-devices') return `---\n${text}`;
  const each = text.replace(/(?<=\nmetadata:\n.*\n {2}namespace: ).*/, '{{ quote . }}');
  return inEachDeviceNamespace(`---\n${each}`);
}

const file = (manifests: Manifest[], condition = 'true'): string =>
  `{{ if ${condition} }}\n${manifests.map(templateOf).join('')}{{- end }}\n`;

function defaultsIn(manifests: Manifest[]): z.infer<typeof Values> {
  const { replicas, template } = Deployment.parse(manifests.find(({ kind }) => kind === 'Deployment')).spec;
  const [hooks, engine] = [template.spec.initContainers?.[0], template.spec.containers[0]];
  return Values.parse({
    image: { repository: hooks?.image.split(':')[0], tag: '', pullPolicy: hooks?.['imagePullPolicy'] },
    imagePullSecrets: [],
    replicas,
    resources: hooks?.resources,
    nodeSelector: template.spec['nodeSelector'],
    tolerations: [],
    affinity: {},
    priorityClassName: '',
    podAnnotations: {},
    podLabels: {},
    deviceNamespaces: [],
    without: [],
    engine: { mode: 'dedicated', image: engine?.image, resources: engine?.resources },
    networkPolicy: { enabled: true },
    monitoring: { enabled: false, labels: {} },
  });
}

export function chartFiles(): [path: string, content: string | object][] {
  // Helm installs into a namespace that is not part of the release.
  const released = (folder: string): Manifest[] => rendered(folder).filter(({ kind }) => kind !== 'Namespace');
  const [dedicated, shared] = [released('default'), released('shared')];
  const common = dedicated.filter((manifest) => shared.some((other) => isDeepStrictEqual(manifest, other)));
  const only = (manifests: Manifest[]): Manifest[] =>
    manifests.filter((manifest) => !common.some((other) => isDeepStrictEqual(manifest, other)));
  const description = 'Keeps secrets on hardware security modules and delivers them as Secrets';
  const about = { name: 'hsm-secrets', description, version: version(), appVersion: version() };
  return [
    ['Chart.yaml', yamlOf({ apiVersion: 'v2', ...about, kubeVersion: '>=1.30.0-0' })],
    ['values.yaml', yamlOf(defaultsIn(dedicated))],
    ['values.schema.json', z.toJSONSchema(Values, { target: 'draft-7' })],
    ['templates/common.yaml', file(common)],
    ['templates/dedicated.yaml', file(only(dedicated), 'eq .Values.engine.mode "dedicated"')],
    ['templates/shared.yaml', file(only(shared), 'eq .Values.engine.mode "shared"')],
    ['templates/_image.tpl', IMAGE],
    ['templates/_monitoring.tpl', MONITORING_LABELS],
    ['templates/monitoring.yaml', file(rendered('monitoring'), '.Values.monitoring.enabled')],
  ];
}
