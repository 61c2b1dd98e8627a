import { z } from 'zod';
import { deliveryStatus } from './delivery.ts';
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

/** The shortest time between two polls. */
export const LEAST_SECONDS = 5;
