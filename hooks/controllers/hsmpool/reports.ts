import { Fault } from '../../../api/fault.ts';
import type { AggregatedDevice, ReportingPod } from '../../../api/kinds/hsm-pool.ts';
import type { Pod } from '../../../api/kube/object.ts';
import { reportOf } from '../../../platform/pool/fleet.ts';

const STATUS_BY_PHASE: Partial<Record<string, string>> = { Running: 'completed', Pending: 'pending', Failed: 'failed' };

interface PodReport {
  pod: ReportingPod;
  devices: AggregatedDevice[];
}

/** What one Pod adds to its pool. A report has no heartbeat, so its age means nothing. */
export function readReport(pod: Pod): PodReport {
  const { metadata, spec, status } = pod;
  const report = reportOf(pod);
  const fresh = status.phase === 'Running';
  const base = {
    podName: metadata.name,
    nodeName: spec.nodeName,
    devicesFound: 0,
    lastReportTime: metadata.creationTimestamp,
    fresh,
  };
  if (report instanceof Fault)
    return { pod: { ...base, discoveryStatus: 'error', error: report.message }, devices: [] };
  const byPhase = STATUS_BY_PHASE[status.phase] ?? 'unknown';
  if (!report) return { pod: { ...base, discoveryStatus: byPhase }, devices: [] };

  const lastReportTime = report.lastReportTime ?? base.lastReportTime;
  const devices = (report.discoveredDevices ?? []).map((device) => ({
    ...device,
    // A Pod speaks only for its own node.
    nodeName: spec.nodeName || (device.nodeName ?? ''),
    lastSeen: device.lastSeen ?? lastReportTime,
    available: device.available && fresh,
  }));
  const discoveryStatus = fresh ? report.discoveryStatus : byPhase;
  return {
    pod: { ...base, devicesFound: devices.length, lastReportTime, discoveryStatus, error: report.error || undefined },
    devices,
  };
}

/** A network HSM that several nodes report is one token. */
export function mergeById(devices: AggregatedDevice[]): AggregatedDevice[] {
  const ordered = devices.toSorted(
    (a, b) => Number(b.available) - Number(a.available) || a.nodeName.localeCompare(b.nodeName),
  );
  return ordered.filter(
    ({ tokenId }, at) => !tokenId || ordered.findIndex((other) => other.tokenId === tokenId) === at,
  );
}
