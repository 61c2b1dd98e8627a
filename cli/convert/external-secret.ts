// ExternalSecrets and ClusterExternalSecrets. A key of the old store becomes a path, and a property becomes a key.
import { attempt, Fault } from '../../api/fault.ts';
import type { LabelSelector } from '../../api/kinds/cluster-hsm-secret.ts';
import type { Source } from '../../api/kinds/delivery.ts';
import { piecesOf } from '../../hooks/entry/render.ts';
import { forTarget, type Marks, unlessEmpty } from '../carried.ts';
import { type Context, type Conversion, parsed, pathFor, type Spec, VARIABLE } from './conversion.ts';
import { type Doc, type Field, namespaceByKustomize } from './documents.ts';
import { ClusterExternalSecret, ExternalSecret, type ExternalSpec, type RemoteRef } from './external-schema.ts';

/** The key of a value that the old store gave whole. */
const WHOLE = 'value';

/** By path, the name in the old store that it stands for. */
export type Origins = Map<string, { key: string; store: string | undefined }>;

interface Converting extends Context {
  doc: Doc;
  what: string;
  /** Where `ExternalSpec` is in the document. */
  base: Field;
  namespace: string | undefined;
  origins: Origins;
}

const refuse = ({ findings, doc, what, base }: Converting, field: Field, cause: string): void =>
  findings.problem(doc, [...base, ...field], `${what} is not converted: ${cause}`);

const keyFor = (property: string | undefined): string => (property ? property.replaceAll(/[^\w.${}-]/g, '_') : WHOLE);
const isEncoded = ({ decodingStrategy = 'None' }: RemoteRef): boolean => decodingStrategy !== 'None';

/** A SecretStore's keys mean something else in each namespace, so they go under it. */
function pathOf(
  converting: Converting,
  { key }: RemoteRef,
  store: ExternalSpec['secretStoreRef'],
  field: Field,
): string {
  const { origins, namespace, findings, doc, base } = converting;
  const isShared = store?.kind === 'ClusterSecretStore';
  if (!isShared && !namespace)
    refuse(converting, field, 'it uses a SecretStore, and its namespace is not known; add one');
  const path = pathFor(converting, isShared ? undefined : namespace, key);
  const first = origins.get(path) ?? { key, store: store?.name };
  origins.set(path, first);
  if (first.key !== key)
    refuse(converting, field, `"${key}" and "${first.key}" would both be the path "${path}"; rename one`);
  else if (first.store !== store?.name)
    findings.note(
      doc,
      [...base, ...field],
      `the stores ${first.store} and ${store?.name} both have "${key}", which is now one path`,
    );
  return path;
}

function sourcesOf(converting: Converting, spec: ExternalSpec): Source[] {
  const sources = (spec.dataFrom ?? []).flatMap(({ extract, rewrite, sourceRef }, at): Source[] => {
    if (!extract) return [];
    const path = pathOf(converting, extract, sourceRef?.storeRef ?? spec.secretStoreRef, ['dataFrom', at]);
    const keys = extract.property ? [keyFor(extract.property)] : undefined;
    if (keys && isEncoded(extract)) refuse(converting, ['dataFrom', at], "a property's members cannot be decoded");
    const rules = rewrite?.flatMap(({ regexp }) => (regexp ? { regexp: regexp.source, to: regexp.target } : []));
    const decode = isEncoded(extract) ? { '*': 'base64' as const } : undefined;
    return [{ path, keys, decode, spread: keys, rewrite: rules?.length ? rules : undefined }];
  });
  const named: (Source & { keys: string[] })[] = [];
  const entries = [...(spec.data ?? []).entries()];
  for (const [at, { secretKey, remoteRef, sourceRef }] of entries) {
    // Of two entries for one key the later wins.
    if (entries.slice(at + 1).some(([, later]) => later.secretKey === secretKey)) continue;
    const path = pathOf(converting, remoteRef, sourceRef?.storeRef ?? spec.secretStoreRef, ['data', at]);
    const key = keyFor(remoteRef.property);
    const source = named.find((each) => each.path === path && !each.keys.includes(key)) ?? { path, keys: [] };
    if (source.keys.push(key) === 1) named.push(source);
    if (isEncoded(remoteRef)) source.decode = { ...source.decode, [key]: 'base64' };
    if (key !== secretKey) source.rename = { ...source.rename, [key]: secretKey };
  }
  return [...sources, ...named];
}

function templateOf(converting: Converting, spec: ExternalSpec): Spec['template'] {
  const { data, templateFrom, mergePolicy } = spec.target?.template ?? {};
  const from = (templateFrom ?? []).flatMap(({ configMap, literal }) => [
    ...(configMap?.items ?? []).map(({ key, templateAs }) => ({
      configMap: configMap?.name,
      keys: [key],
      spread: templateAs === 'KeysAndValues' || undefined,
    })),
    ...(literal === undefined ? [] : [{ text: literal }]),
  ]);
  const texts: [Field, string][] = [
    ...Object.entries(data ?? {}).map(([key, text]): [Field, string] => [['data', key], text]),
    ...(templateFrom ?? []).map(({ literal = '' }, at): [Field, string] => [['templateFrom', at], literal]),
  ];
  for (const [field, text] of texts) {
    const [pieces, at] = [attempt(() => piecesOf(text.replaceAll(VARIABLE, 'x'))), ['target', 'template', ...field]];
    if (pieces instanceof Fault) refuse(converting, at, pieces.message);
    if (/\{\{[^}]*\btoYaml\b/.test(text))
      converting.findings.note(
        converting.doc,
        [...converting.base, ...at],
        'toYaml indents nested data by four spaces here',
      );
  }
  const template = unlessEmpty({ from: from.length > 0 ? from : undefined, data: unlessEmpty(data ?? {}) });
  return template && { ...template, includeAll: mergePolicy === 'Merge' || undefined };
}

/** With no template, External Secrets gives the Secret the labels and annotations of its own object, `own`. */
function specOf(converting: Converting, spec: ExternalSpec, names: { own: string; secret: string }, own: Marks): Spec {
  const { creationPolicy = 'Owner', deletionPolicy = 'Retain', immutable, template, name } = spec.target ?? {};
  const isOnce = spec.refreshPolicy === 'CreatedOnce' && creationPolicy === 'Orphan';
  const policy = isOnce ? 'Once' : ({ Owner: undefined, Orphan: 'Kept', Merge: 'Merged' } as const)[creationPolicy];
  if (deletionPolicy === 'Merge' && policy !== 'Merged')
    refuse(converting, ['target', 'deletionPolicy'], 'a Secret is never emptied; use Retain or Delete');
  const isFixed =
    (spec.refreshPolicy ?? 'Periodic') !== 'Periodic' || /^0[a-z]*$/.test(spec.refreshInterval ?? '') || immutable;
  const sources = sourcesOf(converting, spec);
  if (sources.length === 0) refuse(converting, [], 'it reads nothing; write it as a Secret');
  const [only, another] = sources;
  const isPlain = !another && Object.values(only ?? {}).filter(Boolean).length === 1;
  return {
    secretName: (name || names.secret) === names.own ? undefined : name || names.secret,
    secretType: template?.type === 'Opaque' ? undefined : template?.type,
    ...(isPlain ? { hsmPath: only?.path } : { sources }),
    template: templateOf(converting, spec),
    target: unlessEmpty({
      policy,
      onSourceDeleted: deletionPolicy === 'Retain' ? undefined : ('Delete' as const),
      immutable: immutable || undefined,
      ...forTarget(template ? (template.metadata ?? {}) : own),
    }),
    autoSync: isFixed && !isOnce ? false : undefined,
  };
}

export function fromExternalSecret(doc: Doc, what: string, context: Context, origins: Origins): Conversion | undefined {
  const { metadata, spec } = parsed(ExternalSecret, doc, what, context.findings) ?? {};
  if (!metadata || !spec) return undefined;
  const namespace = metadata.namespace ?? namespaceByKustomize(doc.file);
  const converting = { ...context, doc, what, base: ['spec'], namespace, origins };
  const names = { own: metadata.name, secret: metadata.name };
  return { doc, metadata, namespace, spec: specOf(converting, spec, names, metadata) };
}

export function fromClusterExternalSecret(
  doc: Doc,
  what: string,
  context: Context,
  origins: Origins,
): Conversion | undefined {
  const { metadata, spec: outer } = parsed(ClusterExternalSecret, doc, what, context.findings) ?? {};
  if (!metadata || !outer) return undefined;
  const { externalSecretSpec, externalSecretName, externalSecretMetadata = {}, namespaces } = outer;
  const converting = { ...context, doc, what, base: ['spec', 'externalSecretSpec'], namespace: undefined, origins };
  const byName: LabelSelector[] = namespaces?.length
    ? [{ matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: namespaces }] }]
    : [];
  const [namespaceSelector, another] = [
    ...byName,
    ...(outer.namespaceSelectors ?? []),
    outer.namespaceSelector ?? [],
  ].flat();
  if (!namespaceSelector || another)
    refuse({ ...converting, base: ['spec'] }, [], 'it must have exactly one selector or list of namespaces');
  const names = { own: metadata.name, secret: externalSecretName ?? metadata.name };
  const spec = specOf(converting, externalSecretSpec, names, externalSecretMetadata);
  if (spec.autoSync === false || spec.target?.policy === 'Once')
    refuse(converting, [], 'a ClusterHSMSecret always delivers the newest version');
  if (spec.template?.from?.some(({ configMap }) => configMap))
    refuse(
      converting,
      ['target', 'template', 'templateFrom'],
      'a ClusterHSMSecret has no namespace to read a ConfigMap in',
    );
  return { doc, metadata, namespace: undefined, spec: { namespaceSelector, ...spec } };
}
