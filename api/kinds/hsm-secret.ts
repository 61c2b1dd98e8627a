import { z } from 'zod';
import { HSM_SECRETS } from '../kube/resource.ts';
import { DELIVERY_RULES, deliverySpec, deliveryStatus } from './delivery.ts';
import { compatibility, type Kind, NEW_STATUS, objectOf, READY_COLUMNS } from './kind.ts';

const HSMSecretSpec = z
  .object({
    ...deliverySpec,
    autoSync: z
      .boolean()
      .optional()
      .describe(
        'Deliver new versions automatically. The default is true. If false, a new version is delivered when you next edit `spec`.',
      ),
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
  .meta(DELIVERY_RULES);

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
