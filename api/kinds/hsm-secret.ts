import * as z from 'zod';
import { HSM_SECRETS } from '../kube/resource.ts';
import { deliverySpec, deliveryStatus, PATH_OR_SOURCES } from './delivery.ts';
import { cel, compatibility, type Kind, NEW_STATUS, objectOf, READY_COLUMNS } from './kind.ts';

const HSMSecretSpec = z
  .object({
    ...deliverySpec,
    autoSync: z
      .boolean()
      .optional()
      .describe(
        'Deliver new versions automatically. The default is true. If false, a new version is delivered when you next edit `spec`.',
      ),
    pushBack: z
      .boolean()
      .optional()
      .describe("With the policy `Once`: push the Secret's later changes to its path. Needs a write grant."),
    parentRef: z
      .object({
        name: z.string().describe(compatibility('')),
        namespace: z.string().optional().describe(compatibility('')),
        group: z.string().optional().describe(compatibility('')),
        kind: z.string().optional().describe(compatibility('')),
      })
      .optional()
      .describe(compatibility('Every HSMSecret is handled.')),
  })
  .meta(
    cel(PATH_OR_SOURCES, {
      rule:
        "!(has(self.pushBack) && self.pushBack) || (has(self.target) && has(self.target.policy) && self.target.policy == 'Once' && " +
        "!(has(self.target.kind) && self.target.kind == 'ConfigMap') && !has(self.sources) && !has(self.template))",
      message: 'pushBack needs a Secret with the policy Once, and no sources or template',
    }),
  );

export const HSMSecretStatus = z.object({
  ...deliveryStatus,
  secretRef: z
    .object({
      apiVersion: z.string().optional().describe('Always `v1`.'),
      kind: z.string().optional().describe('`Secret` or `ConfigMap`.'),
      name: z.string().optional().describe("The target's name."),
      namespace: z.string().optional().describe("The target's namespace."),
      uid: z.string().optional().describe("The target's uid."),
    })
    .optional()
    .describe('The delivered Secret or ConfigMap.'),
});
export type HSMSecretStatus = z.infer<typeof HSMSecretStatus>;

export const HSMSecret = objectOf(HSMSecretSpec.default({}), HSMSecretStatus);
export type HSMSecret = z.infer<typeof HSMSecret>;

export const HSM_SECRET_KIND: Kind = {
  resource: HSM_SECRETS,
  shortName: 'hsmsec',
  description: 'Delivers secrets from the tokens as a Secret or a ConfigMap in the same namespace.',
  spec: HSMSecretSpec,
  status: HSMSecretStatus,
  firstStatus: NEW_STATUS,
  columns: [
    { name: 'Secret Name', type: 'string', jsonPath: '.status.secretRef.name' },
    { name: 'Sync Status', type: 'string', jsonPath: '.status.syncStatus' },
    ...READY_COLUMNS,
    { name: 'Version', type: 'integer', jsonPath: '.status.version' },
    { name: 'Last Sync', type: 'date', jsonPath: '.status.lastSyncTime' },
  ],
};
