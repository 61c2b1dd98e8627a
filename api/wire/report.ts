import * as z from 'zod';
import { AggregatedDevice } from '../kinds/hsm-pool.ts';

/** A time from a report goes into status, where the API server refuses anything but RFC 3339. */
const Time = z.iso.datetime({ offset: true });

export const ReportedDevice = AggregatedDevice.pick({
  devicePath: true,
  available: true,
  serialNumber: true,
  deviceInfo: true,
  tokenId: true,
  pin: true,
  capacity: true,
  damaged: true,
  recipient: true,
  health: true,
  message: true,
}).extend({ nodeName: z.string().optional(), lastSeen: Time.optional() });
export type ReportedDevice = z.infer<typeof ReportedDevice>;

/** What an agent writes on its own Pod, at start and when something changes. */
export const Report = z.object({
  hsmDeviceName: z.string(),
  reportingNode: z.string().optional(),
  discoveredDevices: z.array(ReportedDevice).max(256).nullish(),
  lastReportTime: Time.optional(),
  discoveryStatus: z.string().max(64).default('completed'),
  error: z.string().max(4096).optional(),
  /** The newest format of records that the agent reads. The default is 1. */
  recordFormat: z.int().optional(),
  /** SHA-256 of the agent's TLS certificate, which callers pin. */
  fingerprint: z.string().optional(),
});
export type Report = z.infer<typeof Report>;
