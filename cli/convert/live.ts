// The Secrets that the peers have delivered.
import * as z from 'zod';
import { controllerOf, ObjectMeta, StringsByKey } from '../../api/kube/object.ts';
import { CONFIG_MAPS, NAMESPACES, SECRETS } from '../../api/kube/resource.ts';
import { ANNOTATION } from '../../api/names.ts';
import { type ConfigMaps, PEER_KINDS, type Target, TARGETS } from '../../hooks/entry/render.ts';
import type { Kube } from '../../platform/kube/client.ts';
import type { Conversion } from './conversion.ts';

const { schema } = TARGETS.Secret;

const isDelivered = (secret: Target): boolean =>
  PEER_KINDS.includes(controllerOf(secret)?.kind ?? '') ||
  'reconcile.external-secrets.io/managed' in secret.metadata.labels ||
  ANNOTATION.takeOver in secret.metadata.annotations;

/** A manifest with no namespace stands for the Secrets of its name that a peer has delivered anywhere. */
export async function fetchSecrets(kube: Kube, { metadata, spec, namespace }: Conversion): Promise<Target[]> {
  const name = spec.secretName ?? metadata.name;
  if (namespace) return [(await kube.get(SECRETS, { namespace, name }, schema)) ?? []].flat();
  return (await kube.list(SECRETS, schema, { fieldSelector: `metadata.name=${name}` })).filter(isDelivered);
}

export async function fetchConfigMaps(kube: Kube, { spec }: Conversion, namespace: string): Promise<ConfigMaps> {
  const found = new Map<string, Record<string, string>>();
  for (const name of (spec.template?.from ?? []).flatMap(({ configMap }) => configMap ?? [])) {
    const configMap = await kube.get(CONFIG_MAPS, { namespace, name }, z.object({ data: StringsByKey.default({}) }));
    if (configMap) found.set(name, configMap.data);
  }
  return found;
}

/**
 * Lets the HSMSecret take the Secret over, and keeps it from being deleted before then: by the garbage collector, when
 * its peer's object goes, or by the GitOps tool that applied it.
 */
export async function offer(kube: Kube, secret: Target, { metadata, spec, holds }: Conversion): Promise<void> {
  const { namespace, resourceVersion, ownerReferences, annotations: present } = secret.metadata;
  const consent = spec.target?.policy === 'Merged' ? ANNOTATION.merge : ANNOTATION.takeOver;
  if (ANNOTATION.owner in present) return;
  const annotations = {
    [consent]: [...new Set([...(present[consent]?.split(',') ?? []), metadata.name])].join(),
    ...(holds === 'sops' && {
      'kustomize.toolkit.fluxcd.io/prune': 'disabled',
      'argocd.argoproj.io/sync-options': 'Prune=false',
      'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
    }),
  };
  const needsHolder =
    consent === ANNOTATION.takeOver &&
    controllerOf(secret) &&
    !ownerReferences.some(({ kind }) => kind === NAMESPACES.kind);
  const holder = needsHolder && (await kube.get(NAMESPACES, { name: namespace }, z.object({ metadata: ObjectMeta })));
  const owners = holder && {
    ownerReferences: [
      ...ownerReferences,
      { apiVersion: 'v1', kind: NAMESPACES.kind, name: namespace, uid: holder.metadata.uid },
    ],
  };
  await kube.patch(SECRETS, secret.metadata, { metadata: { resourceVersion, annotations, ...owners } });
}
