import { Fault, parse } from '../../../api/fault.ts';
import { HSMSecret } from '../../../api/kinds/hsm-secret.ts';
import type { KubeObject } from '../../../api/kube/object.ts';
import { HSM_SECRETS, type Resource, SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { isChildOf } from '../../delivery/child.ts';
import { isIntact } from '../../delivery/shape.ts';
import { type Place, type Target, TARGETS } from '../../delivery/target.ts';
import type { Written } from '../../delivery/written.ts';
import { ownerOf } from '../../runtime/children.ts';
import type { Controller } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';
import { type Delivering, gather, type Gathered } from '../../providers/hsm/gather.ts';
import type { HsmSource } from '../../providers/hsm/hsm.ts';
import type { Dependencies } from '../../dependencies.ts';
import { SLIM_CACHES } from '../../runtime/caches.ts';
import { revisionFor } from './prepare.ts';
import { type SecretInputs, syncSecret, wantsChild } from './sync.ts';
import { targetSignal, wakeDelivering } from './wake.ts';

/** What the kinds that deliver read from. */
export interface Supplies {
  kube: Kube;
  hsm: HsmSource;
  written: Written;
  digest: Digest;
}

export const placeIn = (namespace: string, { metadata, spec }: Delivering): Place => ({
  kind: spec.target?.kind ?? 'Secret',
  namespace,
  name: spec.secretName || metadata.name,
});

/** The objects of a parent with one target, as they are now. */
export async function targetsOf(
  { kube, written, digest }: Supplies,
  resource: Resource,
  parent: HSMSecret,
  source: Gathered,
  children: KubeObject[],
): Promise<Pick<SecretInputs, 'targets' | 'letGo'>> {
  const at = placeIn(parent.metadata.namespace, parent);
  const observed = children.map((child) => parse(TARGETS.Secret.schema, child, 'a child Secret'));
  const cached = observed.find(({ metadata }) => at.kind === 'Secret' && metadata.name === at.name);

  // Server-side apply overwrites whatever a hook names, and Metacontroller's cache can be behind. So the cache is
  // believed only when it shows the very versions that were just fetched, for a spec that has been delivered.
  const parts = source.result instanceof Fault ? undefined : source.result;
  const current =
    cached &&
    parts?.every(({ records }) => records.every(({ quorate }) => quorate)) &&
    wantsChild(parent) &&
    (parent.status?.syncedGeneration ?? parent.metadata.generation) === parent.metadata.generation &&
    (cached.metadata.annotations[ANNOTATION.revision] ?? '') === revisionFor({ parent, digest }, parts) &&
    isIntact(cached, digest);
  const live = ({ namespace, name }: Omit<Place, 'kind'>): Promise<Target | undefined> =>
    kube.get(SECRETS, { namespace, name }, TARGETS.Secret.schema);
  const target = current ? cached : await (wantsChild(parent) || cached ? live(at) : written.find(at));
  const former = (
    await Promise.all(observed.filter((child) => child !== cached).map(({ metadata }) => live(metadata)))
  ).filter((secret) => secret !== undefined);

  const letGo = [...(target ? [target] : []), ...former].some(
    (secret) => !isChildOf(parent, secret) && observed.some(({ metadata }) => metadata.uid === secret.metadata.uid),
  );
  const targets = {
    at,
    target,
    observed: cached !== undefined && cached.metadata.resourceVersion === target?.metadata.resourceVersion,
    former,
    strays: written.strays(ownerOf(resource, parent), [at]),
    deliveredUid: parent.status?.secretRef?.uid,
  };
  return { targets, letGo };
}

export function secretController(supplies: Dependencies): Controller<HSMSecret, SecretInputs> {
  const { hsm, written, digest } = supplies;
  return {
    name: 'hsmsecret',
    resource: HSM_SECRETS,
    schema: HSMSecret,
    childKinds: [SECRETS],
    ...wakeDelivering(supplies, supplies.informers.get(SLIM_CACHES.hsmSecrets)),
    decide: syncSecret,
    async fetch(parent, children, now) {
      const source = await gather(hsm, parent);
      const signal = source.signal + targetSignal(written, HSM_SECRETS, parent);
      const found = await targetsOf(supplies, HSM_SECRETS, parent, source, children);
      return { resource: HSM_SECRETS, parent, source, signal, ...found, digest, now };
    },
  };
}
