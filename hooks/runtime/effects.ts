import pLimit from 'p-limit';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { KubeObject, type Manifest, type Stored } from '../../api/kube/object.ts';
import { pathOf } from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, ENGINE_MANAGER, keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { covers } from './children.ts';
import type { Patch, WriteEffect } from './controller.ts';
import { tokenBuckets } from './rate.ts';

export type EffectApi = Pick<Kube, 'request' | 'create' | 'patch' | 'delete'>;
type Rewrite = Extract<WriteEffect, { effect: 'patch' | 'replace' }>;

const CONCURRENCY = 8;
/** For each target. A new spec or a forced sync starts the count again. */
export const REPAIR_LIMIT = { burst: 10, everySeconds: 300 };
const takeRepair = tokenBuckets({ burst: REPAIR_LIMIT.burst, perSecond: 1 / REPAIR_LIMIT.everySeconds });

/** `Kind/namespace/name` of the object that is written. */
export function subjectOf(effect: WriteEffect): string {
  const { namespace = '', name } = 'target' in effect ? effect.target : effect.manifest.metadata;
  return `${effect.resource.kind}/${keyOf({ namespace, name })}`;
}

const guarded = (patch: Patch, resourceVersion: string): Patch => ({
  ...patch,
  metadata: { ...patch.metadata, resourceVersion },
});

/** Whether some field is as a merge patch wants it in `after`, and is not in `before`. */
function corrects(patch: unknown, before: unknown, after: unknown): boolean {
  const field = (object: unknown, name: string): unknown => Reflect.get(Object(object), name);
  if (patch instanceof Object && !Array.isArray(patch))
    return Object.entries(patch).some(([name, value]) => corrects(value, field(before, name), field(after, name)));
  // The API server leaves out a list that is empty.
  const agrees = (value: unknown): boolean => (patch === null ? value === undefined : covers(value ?? [], patch));
  return agrees(after) && !agrees(before);
}

/** What admission would make of a manifest. Under another name, since one that is taken gives no object back. */
function previewOf(kube: EffectApi, { resource, target }: Rewrite, manifest: Manifest): Promise<unknown> {
  const metadata = { ...manifest.metadata, name: undefined, generateName: target.name };
  return kube.request('POST', `${pathOf(resource, { namespace: target.namespace })}?dryRun=All`, z.unknown(), {
    ...manifest,
    metadata,
  });
}

/** Without this, an admission webhook that changes what we write would have it written again without end. */
async function requireRepairable(kube: EffectApi, effect: Rewrite): Promise<void> {
  const { resource, target, repair } = effect;
  const [path, what] = [pathOf(resource, target), `${resource.kind} ${keyOf(target)}`];
  const before = await kube.request('GET', path, KubeObject);
  if (before.metadata.resourceVersion !== target.resourceVersion) throw new Fault('Conflict', `${what} has changed`);
  const after = await (effect.effect === 'patch'
    ? kube.request('MERGE', `${path}?dryRun=All`, z.unknown(), guarded(effect.patch, target.resourceVersion))
    : previewOf(kube, effect, effect.manifest));
  if (corrects(repair, before, after)) return;
  throw new Fault('Mutated', `an admission webhook or policy changes ${what} whenever it is written; exempt it there`);
}

async function apply(kube: EffectApi, { resource }: WriteEffect, manifest: Manifest): Promise<void> {
  await kube.request(
    'APPLY',
    `${pathOf(resource, manifest.metadata)}?fieldManager=${ENGINE_MANAGER}`,
    z.unknown(),
    manifest,
  );
}

async function replace(kube: EffectApi, effect: Rewrite, manifest: Manifest): Promise<void> {
  const { resource, target } = effect;
  // Validation, quotas and webhooks all come before the API server finds that the name is taken.
  await kube.create(resource, manifest, 'dryRun');
  await kube.delete(resource, target, target.resourceVersion);
  if (manifest.metadata.labels?.[CONTROLLER_UID_LABEL]) await apply(kube, effect, manifest);
  else await kube.create(resource, manifest);
}

/** Without this, the operator and another controller would undo each other's writes without end. */
function requireUncontested(parent: Stored, effect: Rewrite): void {
  const { uid, generation, annotations } = parent.metadata;
  if (takeRepair([uid, generation, annotations[ANNOTATION.forceSync], subjectOf(effect)].join())) return;
  throw new Fault(
    'Contested',
    `another program keeps changing ${effect.resource.kind} ${keyOf(effect.target)}, so it is no longer repaired; ` +
      `\`kubectl get -o yaml --show-managed-fields\` names that program. Stop it, then change this object's annotation ${ANNOTATION.forceSync}`,
  );
}

async function run(kube: EffectApi, parent: Stored, effect: WriteEffect): Promise<unknown> {
  if ('repair' in effect && effect.repair) {
    await requireRepairable(kube, effect);
    requireUncontested(parent, effect);
  }
  if (effect.effect === 'create') return kube.create(effect.resource, effect.manifest);
  if (effect.effect === 'apply') return apply(kube, effect, effect.manifest);
  if (effect.effect === 'replace') return replace(kube, effect, effect.manifest);
  const { resource, target } = effect;
  if (effect.effect === 'delete') return kube.delete(resource, target, target.resourceVersion);
  if (effect.effect === 'patchStatus') {
    const patch = guarded({ status: effect.status }, target.resourceVersion);
    return kube.request('MERGE', `${pathOf(resource, target)}/status`, z.unknown(), patch);
  }
  return kube.patch(resource, target, guarded(effect.patch, target.resourceVersion));
}

/** Resolves to the faults of those that failed, by subject. */
export async function runWrites(kube: EffectApi, parent: Stored, effects: WriteEffect[]): Promise<Map<string, Fault>> {
  const [failures, limit] = [new Map<string, Fault>(), pLimit(CONCURRENCY)];
  const attempt = (effect: WriteEffect): Promise<unknown> =>
    run(kube, parent, effect).catch((error: unknown) => failures.set(subjectOf(effect), Fault.from(error)));
  await Promise.all(effects.map((effect) => limit(attempt, effect)));
  return failures;
}
