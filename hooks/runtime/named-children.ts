// What a parent needs whose children have fixed names, as an HSMDevice's and an OpenBaoServer's do.
import { Fault } from '../../api/fault.ts';
import { controllerOf, KubeObject, type Manifest, type Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { ANNOTATION, keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { adoptionOf, findChild, holderOf, ownerOf } from './children.ts';
import type { Verdict } from './conditions.ts';
import type { Effect } from './controller.ts';

export interface NamedChild {
  resource: Resource;
  nameOf: (parent: string) => string;
}

/** What exists under the names of children that Metacontroller has not observed. */
export async function occupantsOf(
  kube: Pick<Kube, 'get'>,
  { metadata: { namespace, name } }: Stored,
  named: NamedChild[],
  observed: KubeObject[],
): Promise<KubeObject[]> {
  const found = await Promise.all(
    named.map(async ({ resource, nameOf }) => {
      const metadata = { namespace, name: nameOf(name) };
      return findChild(observed, { kind: resource.kind, metadata })
        ? undefined
        : kube.get(resource, metadata, KubeObject);
    }),
  );
  return found.filter((occupant) => occupant !== undefined);
}

export const taken = (kind: string, object: Stored, parent: Resource): Fault =>
  new Fault(
    'Conflict',
    `${kind} ${keyOf(object.metadata)} belongs to ${holderOf(object)}; delete it, or give this ${parent.kind} another name`,
  );

/** What an earlier parent of this name left behind, as `kubectl delete --cascade=orphan` does. */
const isLeftBy = (occupant: Stored, resource: Resource, parent: Stored): boolean =>
  !controllerOf(occupant) && occupant.metadata.annotations[ANNOTATION.owner] === ownerOf(resource, parent);

export function conflictIn(occupants: KubeObject[], resource: Resource, parent: Stored): Fault | undefined {
  const foreign = occupants.find(
    (each) => controllerOf(each)?.uid !== parent.metadata.uid && !isLeftBy(each, resource, parent),
  );
  return foreign && taken(String(foreign['kind']), foreign, resource);
}

/** Takes back the children of an earlier parent of this name. */
export const adoptionsOf = (
  occupants: KubeObject[],
  named: NamedChild[],
  resource: Resource,
  parent: Stored,
  isLeft = (occupant: Stored): boolean => isLeftBy(occupant, resource, parent),
): Effect[] =>
  occupants.flatMap((occupant): Effect[] => {
    const child = named.find((each) => each.resource.kind === occupant['kind']);
    if (!child || !isLeft(occupant)) return [];
    return [
      {
        effect: 'patch',
        resource: child.resource,
        target: occupant.metadata,
        patch: adoptionOf(resource, parent, occupant),
      },
    ];
  });

export const deploying = (message: string): Verdict => ({ status: 'Unknown', reason: 'Deploying', message });

export const beingWritten = (what: string): Verdict =>
  deploying(`${what} is being written; if this lasts, see the SyncError Events`);

/** The API server rewrites some fields, such as quantities, so a child is judged by its stamp. */
export function unwrittenOf(wanted: Manifest[], observed: KubeObject[]): Verdict | undefined {
  const stampOf = (child: Pick<Manifest, 'metadata'> | undefined): string | undefined =>
    child?.metadata.annotations?.[ANNOTATION.applied];
  const unwritten = wanted.find((child) => stampOf(findChild(observed, child)) !== stampOf(child));
  return unwritten && beingWritten(`${unwritten.kind} ${unwritten.metadata.name}`);
}
