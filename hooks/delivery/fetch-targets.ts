import pLimit from 'p-limit';
import { parse } from '../../api/fault.ts';
import type { KubeObject } from '../../api/kube/object.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { ownerOf } from '../runtime/children.ts';
import type { Targets } from './deliver.ts';
import { isChildOf, type Owner, wantsChild } from './ownership.ts';
import { type FoundTarget, type Place, placeOf, type Target, TARGETS, type TargetSpec } from './target.ts';
import type { WrittenTargets } from './written.ts';

const CONCURRENT_READS = 16;

interface TargetLookup {
  /** The children in the hook's request. */
  children?: KubeObject[];
  /** Whether a child in the request is known to be up to date, which saves reading it live. */
  isCurrent?: (child: Target) => boolean;
  /** Whether to ask the API server for an object's data. That is wasted if nothing can be written. */
  mayRead?: (at: Place) => boolean;
}

export interface FetchedTargets<T extends TargetSpec = TargetSpec> extends Targets<T & FoundTarget> {
  /** Metacontroller's cache still shows a child that an effect has released. Any answer would have it deleted. */
  childReleased: boolean;
}

/** The objects at a parent's targets, whoever they belong to, and those that it wrote and no longer names. */
export async function fetchTargets<T extends TargetSpec>(
  { kube, written }: { kube: Pick<Kube, 'get'>; written: WrittenTargets },
  parent: Owner,
  specs: T[],
  { children = [], isCurrent = () => false, mayRead = () => true }: TargetLookup,
): Promise<FetchedTargets<T>> {
  const owner = { ...parent, exists: (writer: string): boolean => written.exists(writer) };
  const requested = children.map((child) => parse(TARGETS.Secret.schema, child, 'a child Secret'));
  const childAt = ({ kind, name }: Place): Target | undefined =>
    requested.find(({ metadata }) => kind === 'Secret' && metadata.name === name);
  const limit = pLimit(CONCURRENT_READS);
  const live = (at: Place): Promise<Target | undefined> =>
    limit(() => kube.get(TARGETS[at.kind].resource, at, TARGETS[at.kind].schema));
  async function summary(at: Place): Promise<Target | undefined> {
    const target = await live(at);
    return target && !isChildOf(owner, target) ? written.summarise(target, owner.digest) : target;
  }

  async function find(spec: T): Promise<T & FoundTarget> {
    const child = childAt(spec.at);
    let found: Target | undefined;
    // Server-side apply overwrites whatever a hook names, and Metacontroller's cache can be behind.
    if (child || wantsChild(owner, spec))
      found = child && wantsChild(owner, spec) && isCurrent(child) ? child : await live(spec.at);
    // This cache can be behind too, but an effect has a precondition.
    else found = written.summaryAt(spec.at) ?? (mayRead(spec.at) ? await summary(spec.at) : written.at(spec.at));
    const observed = child !== undefined && child.metadata.resourceVersion === found?.metadata.resourceVersion;
    return { ...spec, found, observed };
  }

  const targets = await Promise.all(specs.map(find));
  const places = specs.map(({ at }) => at);
  const renamed = requested.filter((child) => !places.some((at) => childAt(at) === child));
  const formerChildren = (await Promise.all(renamed.map((child) => live(placeOf(child))))).flatMap(
    (child) => child ?? [],
  );
  const childReleased = [...targets.flatMap(({ found }) => found ?? []), ...formerChildren].some(
    (object) => !isChildOf(owner, object) && requested.some(({ metadata }) => metadata.uid === object.metadata.uid),
  );
  const orphanedTargets = written.orphanedTargets(ownerOf(owner.resource, owner.parent), places);
  return { owner, targets, formerChildren, orphanedTargets, childReleased };
}
