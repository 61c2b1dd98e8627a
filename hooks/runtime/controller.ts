import type { z } from 'zod';
import type { CommonStatus } from '../../api/kinds/kind.ts';
import type { KubeObject, Manifest, Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import type { ObjectName } from '../../api/names.ts';

/** What Metacontroller cannot do. Each is safe to repeat. */
export type Effect =
  | { effect: 'create'; resource: Resource; manifest: Manifest }
  | { effect: 'patch'; resource: Resource; target: ObjectName; resourceVersion: string; patch: Patch }
  | { effect: 'delete'; resource: Resource; target: ObjectName; resourceVersion: string }
  | { effect: 'event'; type: 'Normal' | 'Warning'; reason: string; message: string };

export interface Patch {
  metadata?: object;
  [field: string]: unknown;
}

export interface Decision<Status> {
  /** Nothing, for an object whose status is not ours. */
  status?: Status;
  /** Run the effects, have Metacontroller change nothing, and look again at once. */
  leave?: boolean;
  /** Children to write. A child that is in neither list is deleted. */
  children?: Manifest[];
  /** Children to leave exactly as they are, as just read from the API server. */
  kept?: Manifest[];
  effects?: Effect[];
  /** When to look again, where no event will announce the change that is waited for. */
  recheckSeconds?: number;
}

export interface Parent extends Stored {
  status?: CommonStatus | undefined;
}

/** A kind's hook is `fetch`, which reads what the request lacks, and `decide`, a pure function. */
export interface Controller<P extends Parent, Inputs> {
  /** The route is `/hooks/<name>/sync`. */
  name: string;
  resource: Resource;
  /** For a controller of several kinds. */
  resourceOf?: (parent: P) => Resource;
  schema: z.ZodType<P>;
  /** Absent for a DecoratorController. */
  childKinds?: Resource[];
  /** Where the children of a cluster-scoped parent are. */
  childNamespace?: string;
  /** Objects that Metacontroller is to watch and send, by the spec alone. The route is `/hooks/<name>/customize`. */
  related?: (parent: P) => (ObjectName & { resource: Resource })[];
  fetch(parent: P, children: KubeObject[], now: Date, related: KubeObject[]): Promise<Inputs>;
  decide(inputs: Inputs): Decision<CommonStatus>;
}
