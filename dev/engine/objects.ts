import * as z from 'zod';
import { ObjectMeta } from '../../api/kube/object.ts';
import { pathOf, type Resource } from '../../api/kube/resource.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { Watch } from '../../platform/kube/watch.ts';

/** An object with everything that the API server stored. */
export const Whole = z.looseObject({ metadata: ObjectMeta.loose() });
export type Whole = z.infer<typeof Whole>;

/** Fails with Conflict if the object has changed since it was read. */
export const putStatus = (kube: Kube, resource: Resource, object: Whole, status: object): Promise<unknown> =>
  kube.request('PUT', `${pathOf(resource, object.metadata)}/status`, z.unknown(), { ...object, status });

/** Hands out objects with their kind, which a list leaves out of its items. */
export function watchAll(
  kube: Kube,
  resource: Resource,
  onChange: (current?: Whole, previous?: Whole) => void,
): Watch<Whole> {
  const schema = Whole.transform((object) => ({ ...object, apiVersion: resource.apiVersion, kind: resource.kind }));
  return new Watch<Whole>(kube, { resource, schema, onChange });
}
