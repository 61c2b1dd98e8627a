import * as z from 'zod';
import { ObjectMeta, Strings } from '../kube/object.ts';
import { CLUSTER_HSM_SECRETS } from '../kube/resource.ts';
import { deliverySpec, deliveryStatus, PATH_OR_SOURCES } from './delivery.ts';
import { cel, type Kind, READY_COLUMNS } from './kind.ts';

const Requirement = z.object({
  key: z.string().describe("The label's name."),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('`In`, `NotIn`, `Exists` or `DoesNotExist`.'),
  values: z.array(z.string()).optional().describe('The values for `In` and `NotIn`.'),
});

export const LabelSelector = z.object({
  matchLabels: Strings.optional().describe('Labels that a namespace must have.'),
  matchExpressions: z.array(Requirement).optional().describe('Label requirements that a namespace must all meet.'),
});
export type LabelSelector = z.infer<typeof LabelSelector>;

export function selects(
  { matchLabels = {}, matchExpressions = [] }: LabelSelector,
  labels: Record<string, string>,
): boolean {
  const holds = ({ key, operator, values = [] }: z.infer<typeof Requirement>): boolean => {
    const found = Object.hasOwn(labels, key) && (operator.includes('Exist') || values.includes(labels[key] ?? ''));
    return found === (operator === 'In' || operator === 'Exists');
  };
  return Object.entries(matchLabels).every(([key, value]) => labels[key] === value) && matchExpressions.every(holds);
}

const ClusterHSMSecretSpec = z
  .object({
    namespaceSelector: LabelSelector.describe('The namespaces to deliver to. `{}` matches all.'),
    ...deliverySpec,
  })
  .meta(
    cel(
      PATH_OR_SOURCES,
      {
        rule: "!(has(self.target) && has(self.target.policy) && self.target.policy == 'Once')",
        message: 'the policy Once needs an HSMSecret in each namespace',
      },
      {
        rule: '!(has(self.template) && has(self.template.from)) || self.template.from.all(each, !has(each.configMap))',
        message: 'a ClusterHSMSecret has no namespace to read a ConfigMap in',
      },
    ),
  );

export const ClusterHSMSecretStatus = z.object({
  ...deliveryStatus,
  matchedNamespaces: z.int().optional().describe('How many namespaces the selector matches.'),
  syncedNamespaces: z.int().optional().describe('How many matched namespaces are up to date.'),
  failures: z
    .array(
      z.object({
        namespace: z.string().describe('The namespace.'),
        message: z.string().describe('The cause and the fix.'),
      }),
    )
    .optional()
    .describe('The first 20 namespaces where delivery failed.'),
});
export type ClusterHSMSecretStatus = z.infer<typeof ClusterHSMSecretStatus>;

export const ClusterHSMSecret = z.object({
  metadata: ObjectMeta,
  spec: ClusterHSMSecretSpec,
  status: ClusterHSMSecretStatus.optional(),
});
export type ClusterHSMSecret = z.infer<typeof ClusterHSMSecret>;

export const CLUSTER_HSM_SECRET_KIND: Kind = {
  resource: CLUSTER_HSM_SECRETS,
  scope: 'Cluster',
  shortName: 'chsmsec',
  description: 'Delivers the same Secret to every namespace that a selector matches. It may read every path.',
  spec: ClusterHSMSecretSpec,
  status: ClusterHSMSecretStatus,
  rules: [{ rule: 'has(self.spec)', message: 'spec.namespaceSelector is required' }],
  columns: [
    { name: 'Matched', type: 'integer', jsonPath: '.status.matchedNamespaces' },
    { name: 'Synced', type: 'integer', jsonPath: '.status.syncedNamespaces' },
    ...READY_COLUMNS,
  ],
};
