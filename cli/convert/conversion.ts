// What every peer's object becomes.
import * as z from 'zod';
import type { LabelSelector } from '../../api/kinds/cluster-hsm-secret.ts';
import { type DeliverySpec, deliverySpec } from '../../api/kinds/delivery.ts';
import { Strings } from '../../api/kube/object.ts';
import type { Doc, Field, Findings } from './documents.ts';

export const Marks = z.object({ labels: Strings.nullish(), annotations: Strings.nullish() });
export const Metadata = Marks.extend({ name: z.string(), namespace: z.string().optional() });
export type Metadata = z.infer<typeof Metadata>;

export type Spec = DeliverySpec & { autoSync?: boolean; pushBack?: boolean; namespaceSelector?: LabelSelector };

export interface Conversion {
  doc: Doc;
  metadata: Metadata;
  spec: Spec;
  /** From the manifest, or from kustomize. A ClusterHSMSecret has none. */
  namespace: string | undefined;
  /** The PushSecrets whose work it does too. */
  replaces?: Doc[];
  /** Set if the file itself holds the values, so that replacing it could lose them. */
  holds?: 'sops' | 'sealed';
}

export interface Context {
  findings: Findings;
  prefix: string | undefined;
  deviceRef: Spec['deviceRef'];
}

/** Flux fills these in before it applies a manifest. */
export const VARIABLE = /\$\{[^}]*\}/g;

/** The path for a name in the old store. What a path cannot have becomes a dash. */
export function pathFor({ prefix }: Context, ...names: (string | undefined)[]): string {
  const joined = [prefix, ...names].filter(Boolean).join('/');
  return joined
    .replaceAll(/(\$\{[^}]*\})|[^\w./$-]+|\$/g, (_whole, variable: string | undefined) => variable ?? '-')
    .split('/')
    .map((name) => name.replaceAll(/^-+|-+$/g, ''))
    .filter(Boolean)
    .join('/');
}

/** The document as `schema` has it. Each field that does not fit is a problem. */
export function parsed<T>(schema: z.ZodType<T>, doc: Doc, what: string, findings: Findings): T | undefined {
  const { data, error } = schema.safeParse(doc.value);
  for (const issue of error?.issues ?? []) {
    const fields: Field[] =
      issue.code === 'unrecognized_keys' ? issue.keys.map((key) => [...issue.path, key]) : [issue.path];
    const cause = issue.code === 'unrecognized_keys' ? 'it has no equivalent' : issue.message;
    for (const field of fields) findings.problem(doc, field, `${what} is not converted: ${field.join('.')}: ${cause}`);
  }
  return data;
}

/** Why the API server would refuse the spec, whatever Flux fills in. */
export function flawOf(spec: Spec): string | undefined {
  const filled: unknown = JSON.parse(JSON.stringify(spec), (_key, value: unknown) =>
    typeof value === 'string' ? value.replaceAll(VARIABLE, 'x') : value,
  );
  const [issue] = z.object(deliverySpec).safeParse(filled).error?.issues ?? [];
  return issue && `spec.${issue.path.join('.')} would be invalid: ${issue.message}`;
}
