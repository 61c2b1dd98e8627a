import * as z from 'zod';
import { deliverySpec, deliveryStatus } from './delivery.ts';
import { HSMSecretStatus } from './hsm-secret.ts';
import { commonStatus } from './kind.ts';

/** The status of a kind that is supplied by polling a server. */
export const polledStatus = {
  ...commonStatus,
  observedSource: deliveryStatus.observedSource,
  sourceTime: z
    .string()
    .optional()
    .describe('When the server was read. Data from an earlier read never replaces that data.'),
  forceSync: deliveryStatus.forceSync,
};
export type PolledStatus = z.infer<z.ZodObject<typeof polledStatus>>;

const { template, target, secretName, secretType } = deliverySpec;

/** The spec fields and the status of a kind that polls a server and has one target. */
export const targetFields = { template, target, secretName, secretType };
export const PolledSecretStatus = HSMSecretStatus.omit({ hsmChecksum: true, generated: true }).extend(polledStatus);

/** The shortest time between two polls. */
export const LEAST_SECONDS = 5;
