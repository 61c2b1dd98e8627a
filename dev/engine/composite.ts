import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { KINDS } from '../../api/kinds/crd.ts';
import { controllerOf, Manifest } from '../../api/kube/object.ts';
import { pathOf, type Resource } from '../../api/kube/resource.ts';
import { CONTROLLER_UID_LABEL, keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { log } from '../../platform/log.ts';
import type { Behaviour } from './controller.ts';
import { putStatus, watchAll, Whole } from './objects.ts';

const Answer = z.strictObject({
  status: z.looseObject({}).nullish(),
  children: z.array(Manifest.nullable()).nullish(),
  resyncAfterSeconds: z.number().optional(),
});
type Answer = z.infer<typeof Answer>;

interface Child {
  resource: Resource;
  object: Whole;
}

const idOf = (kind: string, at: { namespace: string; name: string }): string => `${kind}/${keyOf(at)}`;
const stateOf = ({ metadata }: Whole): string => `${metadata.uid}/${metadata.generation ?? metadata.resourceVersion}`;

/** A CompositeController with `generateSelector`, under forced server-side apply. */
export class Composite implements Behaviour<Answer> {
  readonly resource: Resource;
  readonly answer = Answer;
  readonly #kube: Kube;
  readonly #childKinds: Resource[];
  /** By the uid of their controller. */
  readonly #owned = new Map<string, Map<string, Child>>();
  readonly #claimed = new WeakMap<Whole, Map<string, Child>>();
  /** What was applied, and to what. It is in memory only, so a restart applies everything again. */
  readonly #applied = new Map<string, string>();

  constructor(kube: Kube, resource: Resource, childKinds: Resource[]) {
    this.#kube = kube;
    this.resource = resource;
    this.#childKinds = childKinds;
  }

  watch(wake: (key: string) => void): Promise<unknown> {
    const clusterScoped = KINDS.some(({ resource, scope }) => resource === this.resource && scope === 'Cluster');
    const watches = this.#childKinds.map((resource) =>
      watchAll(this.#kube, resource, (current, previous) => {
        for (const object of [previous, current]) {
          const owner = object && controllerOf(object);
          if (!object || owner?.kind !== this.resource.kind) continue;
          const children = this.#owned.get(owner.uid) ?? new Map<string, Child>();
          if (object === current) children.set(idOf(resource.kind, object.metadata), { resource, object });
          else children.delete(idOf(resource.kind, object.metadata));
          this.#owned.set(owner.uid, children);
          wake(keyOf({ namespace: clusterScoped ? '' : object.metadata.namespace, name: owner.name }));
        }
      }),
    );
    return Promise.all(watches.map(({ synced }) => synced));
  }

  async request(parent: Whole): Promise<object> {
    const claimed = new Map<string, Child>();
    const { uid, deletionTimestamp } = parent.metadata;
    for (const [id, child] of new Map(this.#owned.get(uid))) {
      const { labels, ownerReferences, resourceVersion } = child.object.metadata;
      if (labels[CONTROLLER_UID_LABEL] === uid) claimed.set(id, child);
      // A child that has lost its label is released before the hook hears of it.
      else if (!deletionTimestamp) {
        const metadata = { resourceVersion, ownerReferences: ownerReferences.filter((owner) => owner.uid !== uid) };
        await this.#kube.patch(child.resource, child.object.metadata, { metadata });
      }
    }
    this.#claimed.set(parent, claimed);
    const byKind = this.#childKinds.map((kind) => {
      const objects = [...claimed.values()]
        .filter(({ resource }) => resource === kind)
        .map(({ object }) => [keyOf(object.metadata), object]);
      return [`${kind.kind}.${kind.apiVersion}`, Object.fromEntries(objects)];
    });
    return { parent, children: Object.fromEntries(byKind) };
  }

  /** An answer without children deletes them all. Status is written even if a child could not be. */
  async apply(parent: Whole, { status, children }: Answer): Promise<void> {
    const wanted = new Map<string, Manifest>();
    for (const child of children ?? []) {
      if (!child) {
        log.fatal('a hook returned a null child');
        process.exit(2);
      }
      wanted.set(idOf(child.kind, { namespace: parent.metadata.namespace, ...child.metadata }), child);
    }
    const failures: unknown[] = [];
    const attempt = (step: Promise<unknown>): Promise<unknown> =>
      step.catch((error: unknown) => isFault(error, 'NotFound', 'Conflict') || failures.push(error));
    const observed = this.#claimed.get(parent) ?? new Map<string, Child>();

    if (!parent.metadata.deletionTimestamp) {
      for (const [id, { resource, object }] of observed) {
        const options = { preconditions: { uid: object.metadata.uid }, propagationPolicy: 'Background' };
        if (!wanted.has(id))
          await attempt(this.#kube.request('DELETE', pathOf(resource, object.metadata), z.unknown(), options));
      }
      for (const [id, child] of wanted) await attempt(this.#write(parent, id, child, observed.get(id)?.object));
    }
    await this.#writeStatus(parent, { ...status, observedGeneration: parent.metadata.generation });
    if (failures.length > 0) throw failures[0];
  }

  async #write(parent: Whole, id: string, child: Manifest, observed: Whole | undefined): Promise<void> {
    const { name, namespace, uid } = parent.metadata;
    const resource = this.#childKinds.find((each) => each.kind === child.kind && each.apiVersion === child.apiVersion);
    if (!resource) throw new Fault('InvalidInput', `the embedded engine refuses the undeclared kind ${child.kind}`);
    const { apiVersion, kind } = this.resource;
    const owner = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
    const metadata = {
      namespace,
      ...child.metadata,
      labels: { ...child.metadata.labels, [CONTROLLER_UID_LABEL]: uid },
      ownerReferences: [owner],
    };
    const hash = createHash('sha256').update(JSON.stringify(child)).digest('hex');
    if (observed && this.#applied.get(id) === `${hash}/${stateOf(observed)}`) return;
    // Whatever has this name is overwritten, child or not.
    const written = await this.#kube.request('APPLY', pathOf(resource, metadata), Whole, { ...child, metadata });
    this.#applied.set(id, `${hash}/${stateOf(written)}`);
  }

  /** The answer was judged from the cache, and is written over whatever is there now. */
  async #writeStatus({ metadata }: Whole, status: object): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      const live = await this.#kube.get(this.resource, metadata, Whole);
      if (live?.metadata.uid !== metadata.uid || isDeepStrictEqual(live['status'], status)) return;
      try {
        return void (await putStatus(this.#kube, this.resource, live, status));
      } catch (error) {
        if (!isFault(error, 'Conflict') || attempt === 4) throw error;
      }
    }
  }
}
