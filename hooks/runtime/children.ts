import { Fault, parse } from '../../api/fault.ts';
import { controllerOf, type KubeObject, Manifest, type Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, keyOf, LAST_APPLIED } from '../../api/names.ts';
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

/** Who has an object, for a message. */
export function holderOf(object: Stored): string {
  const controller = controllerOf(object);
  return controller
    ? `${controller.kind} ${controller.name}`
    : (object.metadata.annotations[ANNOTATION.owner] ?? 'someone else');
}

/** Metacontroller checks nothing that a hook returns: a null child ends its process, and any kind is written. */
export function guard(children: unknown[], kinds: Resource[], namespace: string): Manifest[] {
  return children.map((child) => {
    const manifest = parse(Manifest, child, 'a child');
    const declared = kinds.some(({ apiVersion, kind }) => apiVersion === manifest.apiVersion && kind === manifest.kind);
    if (declared && manifest.metadata.namespace === namespace && !('stringData' in manifest)) return manifest;
    throw new Fault('Internal', `a hook returned a ${manifest.kind} that it may not write`);
  });
}
