import { timestampOf } from '../../api/kinds/kind.ts';
import { PODS } from '../../api/kube/resource.ts';
import { ANNOTATION, type ObjectName } from '../../api/names.ts';
import type { AgentState, TokenState } from '../../api/wire/agent.ts';
import type { Report, ReportedDevice } from '../../api/wire/report.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { Job } from '../../platform/jobs/job.ts';
import { pause } from '../../platform/schedule.ts';

export interface Reporting {
  pod: ObjectName;
  node: string;
  deviceName: string;
  fingerprint: string;
  state: () => AgentState;
  /** What the Pod's annotation says now, as far as is known. */
  published: () => string | undefined;
}

const deviceOf = (token: TokenState, nodeName: string): ReportedDevice => ({
  devicePath: token.devicePath,
  serialNumber: token.serial || undefined,
  nodeName,
  lastSeen: token.foundAt,
  deviceInfo: token.info,
  available: token.membership !== undefined,
  tokenId: token.membership?.id,
  pin: token.pin,
  capacity: token.usage,
  damaged: token.damaged?.length ? token.damaged : undefined,
  recipient: token.recipient,
  health: token.duplicateOf ? 'Duplicate' : token.fault?.reason,
  message: token.fault?.message,
});

/** Keeps the report on the agent's own Pod true. It writes when something has changed, at most twice a second. */
export function startReporter(kube: Kube, { pod, node, deviceName, fingerprint, state, published }: Reporting): Job {
  let last = { content: '', text: '' };
  return new Job('reporting', 2000, async () => {
    const { tokens, fault } = state();
    const report: Report = {
      hsmDeviceName: deviceName,
      reportingNode: node,
      discoveredDevices: tokens.map((token) => deviceOf(token, node)),
      discoveryStatus: 'completed',
      error: fault?.message,
      recordFormat: 2,
      fingerprint,
    };
    const content = JSON.stringify(report);
    if (content !== last.content)
      last = { content, text: JSON.stringify({ ...report, lastReportTime: timestampOf(new Date()) }) };
    if (published() === last.text) return;
    await kube.patch(PODS, pod, { metadata: { annotations: { [ANNOTATION.report]: last.text } } });
    await pause(500);
  });
}
