import { Fault } from '../../api/fault.ts';
import { HSMDevice } from '../../api/kinds/hsm-device.ts';
import { digestWith } from '../../hooks/runtime/digest.ts';

export const NOW = new Date('2026-01-02T03:04:05Z');
export const digest = digestWith('a key for tests');

/** Metadata as the API server stores it. */
export function meta(key, more) {
  const [namespace, name] = key.split('/');
  const stored = { uid: `uid-${name}`, resourceVersion: '1', generation: 1, creationTimestamp: '2026-01-01T00:00:00Z' };
  return { namespace, name, ...stored, labels: {}, annotations: {}, ownerReferences: [], ...more };
}

export const ownedBy = (kind, name) => [
  { apiVersion: 'hsm.j5t.io/v1alpha1', kind, name, uid: `uid-${name}`, controller: true },
];

export const device = (key, spec, more) =>
  HSMDevice.parse({ metadata: meta(key, more), spec: { deviceType: 'PicoHSM', ...spec } });

export const readyOf = ({ status }) => status.conditions.find(({ type }) => type === 'Ready');

export const outage = (reason) => new Fault(reason, `a made-up ${reason}`);
