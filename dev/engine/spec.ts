import * as z from 'zod';
import { LabelSelector } from '../../api/kinds/cluster-hsm-secret.ts';
import { type Resource, resourceNamed } from '../../api/kube/resource.ts';

// Every object is strict: the engine refuses a field that it would not act on.

const named = { apiVersion: z.string(), resource: z.string() };

function resourceOf(rule: { apiVersion: string; resource: string }, context: z.RefinementCtx): Resource {
  const found = resourceNamed(rule.apiVersion, rule.resource);
  if (!found) context.addIssue(`the embedded engine does not know ${rule.resource}`);
  return found ?? z.NEVER;
}

const Parent = z.strictObject(named).transform(resourceOf);
const Child = z
  .strictObject({ ...named, updateStrategy: z.strictObject({ method: z.literal('InPlace') }) })
  .transform(resourceOf);

const Decorated = z
  .strictObject({ ...named, annotationSelector: LabelSelector.omit({ matchLabels: true }).strict().default({}) })
  .transform((rule, context) => ({ resource: resourceOf(rule, context), annotationSelector: rule.annotationSelector }));

const Webhook = z.strictObject({
  url: z.url(),
  authorization: z.strictObject({
    secretRef: z.strictObject({ namespace: z.string(), name: z.string(), key: z.string() }),
  }),
});

const Hook = z.strictObject({ version: z.literal('v2'), webhook: Webhook });
const hooks = z.strictObject({ sync: Hook, customize: Hook.optional() });
export type Hooks = z.infer<typeof hooks>;

/** With no names, Metacontroller would relate every object of the kind. */
export const RelatedRule = z
  .strictObject({ ...named, namespace: z.string().min(1), names: z.array(z.string()).min(1) })
  .transform((rule, context) => ({
    resource: resourceOf(rule, context),
    keys: rule.names.map((name) => `${rule.namespace}/${name}`),
  }));
export type RelatedRule = z.infer<typeof RelatedRule>;

export const CompositeSpec = z.strictObject({
  generateSelector: z.literal(true),
  parentResource: Parent,
  childResources: z.array(Child).default([]),
  hooks,
});
export const DecoratorSpec = z.strictObject({ resources: z.array(Decorated), hooks });
