import { Fault, parse } from '../../api/fault.ts';
import { controllerOf, type KubeObject, Manifest, type OwnerReference, type Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf, LAST_APPLIED, WRITTEN_LABEL } from '../../api/names.ts';
import type { Patch } from './controller.ts';
import type { Digest } from './digest.ts';

/** Whether `actual` has everything in `wanted`. The API server adds defaults, and other programs add labels. */
export function covers(actual: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    return (
      Array.isArray(actual) && actual.length === wanted.length && wanted.every((item, at) => covers(actual[at], item))
    );
  }
  if (!(wanted instanceof Object)) return wanted === undefined || actual === wanted;
  const fields = new Map(Object.entries(actual ?? {}));
  return Object.entries(wanted).every(([name, value]) => covers(fields.get(name), value));
}

const annotated = (manifest: Manifest, annotations: Record<string, string>): Manifest => ({
  ...manifest,
  metadata: { ...manifest.metadata, annotations: { ...manifest.metadata.annotations, ...annotations } },
});

/** Adds a digest of the manifest, since `covers` cannot see a field that is no longer wanted. */
export function stamped(manifest: Manifest, digest: Digest): Manifest {
  const { namespace = '', name } = manifest.metadata;
  return annotated(manifest, { [ANNOTATION.applied]: digest({ namespace, name }, manifest) });
}

/** A child as it is, to be returned so that it is not deleted. What the server and the engine add is left out. */
export function echoOf({ status: _status, metadata, ...body }: KubeObject): Manifest {
  const { [LAST_APPLIED]: _copy, ...annotations } = metadata.annotations;
  return Manifest.parse({
    ...body,
    metadata: { name: metadata.name, namespace: metadata.namespace, labels: metadata.labels, annotations },
  });
}

export const findChild = (
  observed: KubeObject[],
  { kind, metadata }: Pick<Manifest, 'kind' | 'metadata'>,
): KubeObject | undefined => observed.find((child) => child['kind'] === kind && child.metadata.name === metadata.name);

export const ownerOf = ({ kind }: Resource, { metadata }: Stored): string => `${kind}/${keyOf(metadata)}`;

export const controllerReference = ({ apiVersion, kind }: Resource, { metadata: { name, uid } }: Stored): object => ({
  apiVersion,
  kind,
  name,
  uid,
  controller: true,
});

/** A manifest with the label and the owner that Metacontroller gives each child. */
export function ownedBy(resource: Resource, parent: Stored, child: Manifest): Manifest {
  const labels = { ...child.metadata.labels, [CONTROLLER_UID_LABEL]: parent.metadata.uid };
  const metadata = { ...child.metadata, labels, ownerReferences: [controllerReference(resource, parent)] };
  return { ...child, metadata };
}

/** Until a Secret is taken over, its namespace owns it too, so that deleting its controller does not delete it. */
export function otherOwnersOf({ metadata }: Stored): OwnerReference[] {
  const isHeld = ANNOTATION.takeOver in metadata.annotations;
  return metadata.ownerReferences.filter(({ controller, kind }) => !controller && !(isHeld && kind === 'Namespace'));
}

/** Makes an object a child of `parent`. */
export function adoptionOf(resource: Resource, parent: Stored, object: Stored): Patch {
  const { uid } = parent.metadata;
  const others = otherOwnersOf(object).filter((other) => other.uid !== uid);
  return {
    metadata: {
      labels: { [CONTROLLER_UID_LABEL]: uid, [WRITTEN_LABEL]: null },
      annotations: {
        [ANNOTATION.owner]: ownerOf(resource, parent),
        [ANNOTATION.written]: null,
        [ANNOTATION.takeOver]: null,
      },
      ownerReferences: [...others, { ...controllerReference(resource, parent), blockOwnerDeletion: true }],
    },
  };
}

/** Who has an object, for a message. */
export function holderOf(object: Stored): string {
  const controller = controllerOf(object);
  return controller
    ? `${controller.kind} ${controller.name}`
    : (object.metadata.annotations[ANNOTATION.owner] ?? 'someone else');
}

/** Metacontroller checks nothing that a hook returns: a null child ends its process, and any kind is written. */
export function guard(children: unknown[], kinds: Resource[], namespace: string): void {
  for (const child of children) {
    const manifest = parse(Manifest, child, 'a child');
    const declared = kinds.some(({ apiVersion, kind }) => apiVersion === manifest.apiVersion && kind === manifest.kind);
    if (!declared || manifest.metadata.namespace !== namespace || 'stringData' in manifest)
      throw new Fault('Internal', `a hook returned a ${manifest.kind} that it may not write`);
  }
}
