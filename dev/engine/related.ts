import * as z from 'zod';
import { parseJson } from '../../api/fault.ts';
import type { Resource } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import type { Watch } from '../../platform/kube/watch.ts';
import { watchAll, type Whole } from './objects.ts';
import { RelatedRule } from './spec.ts';

const Answer = z.strictObject({ relatedResources: z.array(RelatedRule) });

/** The objects that a customize hook relates to each parent, by name. */
export class Related {
  readonly #kube: Kube;
  readonly #customize: (parent: Whole) => Promise<string>;
  readonly #wake: (key: string) => void;
  readonly #watches = new Map<Resource, Watch<Whole>>();
  /** The hook is asked once for each generation. */
  readonly #rules = new Map<string, { state: string; rules: RelatedRule[] }>();

  constructor(kube: Kube, customize: (parent: Whole) => Promise<string>, wake: (key: string) => void) {
    this.#kube = kube;
    this.#customize = customize;
    this.#wake = wake;
  }

  async of(parent: Whole): Promise<object> {
    const related: Record<string, Record<string, Whole>> = {};
    for (const { resource, keys } of await this.#rulesOf(parent)) {
      const watch = this.#watchOf(resource);
      await watch.synced;
      const objects = (related[`${resource.kind}.${resource.apiVersion}`] ??= {});
      for (const object of keys.flatMap((key) => watch.items.get(key) ?? [])) objects[keyOf(object.metadata)] = object;
    }
    return related;
  }

  async #rulesOf(parent: Whole): Promise<RelatedRule[]> {
    const [key, state] = [keyOf(parent.metadata), `${parent.metadata.uid}/${parent.metadata.generation}`];
    const known = this.#rules.get(key);
    if (known?.state === state) return known.rules;
    const rules = parseJson(Answer, await this.#customize(parent), "the customize hook's answer").relatedResources;
    this.#rules.set(key, { state, rules });
    return rules;
  }

  #watchOf(resource: Resource): Watch<Whole> {
    const watch =
      this.#watches.get(resource) ??
      watchAll(this.#kube, resource, (current, previous) => {
        const changed = keyOf((current ?? previous)?.metadata ?? { namespace: '', name: '' });
        for (const [key, { rules }] of this.#rules)
          if (rules.some((rule) => rule.resource === resource && rule.keys.includes(changed))) this.#wake(key);
      });
    this.#watches.set(resource, watch);
    return watch;
  }
}
