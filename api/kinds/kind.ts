import * as z from 'zod';
import { ObjectMeta } from '../kube/object.ts';
import type { Resource } from '../kube/resource.ts';

export interface Column {
  name: string;
  type: 'string' | 'integer' | 'date';
  jsonPath: string;
  priority?: number;
}

/** Everything that a CRD and a page of the field reference are generated from. */
export interface Kind {
  resource: Resource;
  /** The default is Namespaced. */
  scope?: 'Cluster';
  shortName: string;
  description: string;
  spec: z.ZodType;
  status: z.ZodType;
  /** What the API server shows until a status is written. The default only says that nothing has been observed. */
  firstStatus?: CommonStatus;
  columns: Column[];
  /** Rules on the whole object, for what the schema of `spec` cannot see. */
  rules?: Rule[];
}

/** An object of a kind, as it is read. A status left by another program is replaced, not trusted. */
export const objectOf = <Spec extends z.ZodType, Status extends z.ZodType>(
  spec: Spec,
  status: Status,
): z.ZodObject<{ metadata: typeof ObjectMeta; spec: Spec; status: z.ZodCatch<z.ZodOptional<Status>> }> =>
  z.object({ metadata: ObjectMeta, spec, status: status.optional().catch(undefined) });

/** A CEL rule, checked by the API server. */
export interface Rule {
  rule: string;
  message: string;
  /** Lets the rule compare with the stored value, if there is one. */
  optionalOldSelf?: true;
}

export const cel = (...rules: Rule[]): z.GlobalMeta => ({ 'x-kubernetes-validations': rules });
export const compatibility = (note: string): string => `Accepted for compatibility only, and has no effect. ${note}`;

export const Timestamp = z.string().meta({ format: 'date-time' });
export const timestampOf = (date: Date): string => date.toISOString().replace(/\.\d+Z$/, 'Z');

const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
export const Name = z
  .string()
  .max(253)
  .regex(new RegExp(`^${DNS_LABEL}(\\.${DNS_LABEL})*$`), 'not a Kubernetes name');
/** Go clients write an unset name as an empty string. */
export const NameOrEmpty = z
  .string()
  .max(253)
  .regex(new RegExp(`^(${DNS_LABEL}(\\.${DNS_LABEL})*)?$`));

export const Condition = z.object({
  type: z.string().describe('What the condition is about.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().describe('The cause, as one word.'),
  message: z.string().default('').describe('The cause and the fix, for people.'),
  lastTransitionTime: Timestamp.describe('When `status` last changed.'),
  observedGeneration: z.int().optional().describe('The generation that this condition describes.'),
});
export type Condition = z.infer<typeof Condition>;

export const commonStatus = {
  observedGeneration: z.int().optional().describe('The generation that this status describes.'),
  conditions: z
    .array(Condition)
    .optional()
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] })
    .describe('`Ready` says whether the object is working, and if not, why.'),
};
export type CommonStatus = z.infer<z.ZodObject<typeof commonStatus>>;

export const readyOf = (status: CommonStatus | undefined): Condition | undefined =>
  status?.conditions?.find(({ type }) => type === 'Ready');

/**
 * A first status that a hook can answer with while it has a child created. That saves one of a new object's three writes,
 * but only if the generation is the one that Metacontroller would write.
 */
export const NEW_STATUS: CommonStatus = {
  observedGeneration: 1,
  conditions: [
    {
      type: 'Ready',
      status: 'Unknown',
      reason: 'New',
      message: 'nothing has been delivered yet; if this lasts, run `kubectl hsm doctor`',
      lastTransitionTime: timestampOf(new Date(0)),
    },
  ],
};

export const isNew = (status: CommonStatus | undefined): boolean => readyOf(status)?.reason === 'New';

export const READY_COLUMNS: Column[] = [
  { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
];
