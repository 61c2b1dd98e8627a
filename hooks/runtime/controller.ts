import type * as z from 'zod';
import type { Fault } from '../../api/fault.ts';
import type { CommonStatus } from '../../api/kinds/kind.ts';
import type { KubeObject, Manifest, ObjectMeta, Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import type { ObjectName } from '../../api/names.ts';
import type { Informer } from './informers.ts';

/** What Metacontroller cannot do. Each is safe to repeat, and applies only if its target is still at that version. */
export type Effect = WriteEffect | EventEffect;

export type WriteEffect = { resource: Resource } & (
  | { effect: 'create'; manifest: Manifest }
  /** Applies a child as Metacontroller would. */
  | { effect: 'apply'; manifest: Manifest }
  | ({ effect: 'patch'; target: ObjectMeta; patch: Patch } & Repair)
  /** For another program's kind, whose status Metacontroller would replace whole. */
  | { effect: 'patchStatus'; target: ObjectMeta; status: object }
  /** Deletes the target and creates `manifest`, but only once a dry run has admitted `manifest`. */
  | ({ effect: 'replace'; target: ObjectMeta; manifest: Manifest } & Repair)
  | { effect: 'delete'; target: ObjectMeta }
);

interface Repair {
  /** For a write that was made before: what is wrong now. If a dry run corrects none of it, the write fails with Mutated. */
  repair?: Patch;
}

export interface EventEffect {
  effect: 'event';
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** By `Kind/namespace/name`, why the API server has just refused a write. */
export type Refusals = ReadonlyMap<string, Fault>;

export interface Patch {
  metadata?: object;
  [field: string]: unknown;
}

export interface Decision<Status, Write = never> {
  /** Nothing, for an object whose status is not ours. */
  status?: Status;
  /** Run the effects, have Metacontroller change nothing, and sync again at once. */
  leave?: boolean;
  /** Children to write. A child that is in neither list is deleted. */
  children?: Manifest[];
  /** Children to leave exactly as they are, as just read from the API server. */
  kept?: Manifest[];
  effects?: Effect[];
  /** A write outside Kubernetes, such as to a token. The controller's `write` makes it, and the rest is decided again. */
  write?: Write;
  /** When to sync again, for a change that no watch will report. */
  recheckSeconds?: number;
}

export interface Parent extends Stored {
  status?: (CommonStatus & { observedSource?: string | undefined }) | undefined;
}

/** Subscribes to something that fingerprints depend on. `changed` takes the parents' keys, or nothing for all parents. */
export type SourceWatch = (changed: (keys?: Iterable<string>) => void) => void;

/** Work that a hook cannot wait for. `ParentJobs` implements it. */
export interface BackgroundJobs<P> {
  /** `parent` is absent once it is deleted, or this replica does not lead. `check` requeues it if it is stale. */
  update(key: string, parent: P | undefined, check: () => void): void;
}

/** All that a controller does, declared. `runtime.ts` starts it, and `hook.ts` answers Metacontroller with it. */
export interface Controller<P extends Parent, Inputs, Write = never> {
  /** The route is `/hooks/<name>/sync`. */
  name: string;
  resource: Resource;
  /** For a controller of several kinds. */
  resourceOf?(parent: P): Resource;
  schema: z.ZodType<P>;
  /** Absent for a DecoratorController. */
  childKinds?: Resource[];
  /** Where the children of a cluster-scoped parent are. */
  childNamespace?: string;
  /** Objects that Metacontroller is to watch and send, by the spec alone. The route is `/hooks/<name>/customize`. */
  related?(parent: P): (ObjectName & { resource: Resource })[];

  /** The cache of the parents, or one for each kind. `watches`, `fingerprint` and `jobs` need it. */
  parents?: Informer<P> | Informer<P>[];
  watches?: SourceWatch[];
  /**
   * Names the current state of whatever the answer depends on and Metacontroller does not watch. It reads only memory,
   * and gives nothing while the state is unknown. A parent is requeued when this differs from its recorded fingerprint.
   */
  fingerprint?(parent: P): string | undefined;
  /** The fingerprint that the last answer left on the parent. The default is `status.observedSource`. */
  recordedFingerprint?(parent: P): string | undefined;
  /** For sources that change all the time: fingerprints are compared at most this often. */
  debounceMs?: number;
  /** Run by the leader alone. */
  jobs?: BackgroundJobs<P>[];

  /** Reads what the request lacks, and writes nothing. A RateLimited fault has the parent come back later. */
  fetch(parent: P, children: KubeObject[], now: Date, related: KubeObject[]): Promise<Inputs>;
  /** A pure function. If an effect is refused it is called again, and may report that instead of asking for the write. */
  decide(inputs: Inputs, refusals?: Refusals): Decision<CommonStatus, Write>;
  /** Makes a decision's `write`, and gives the inputs with its outcome, for which `decide` must ask for no other. */
  write?(write: Write, inputs: Inputs): Promise<Inputs>;
}

export type AnyController = Controller<Parent, unknown, unknown>;
