import { readyOf } from '../../../api/kinds/kind.ts';
import type { Vault, VaultStatus } from '../../../api/kinds/vault.ts';
import { type Backend, backendRefOf, notFound } from '../../providers/vault/backend.ts';
import { condition, type Verdict } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';

/** Whether the backend's status was judged from the spec that it has now. */
function isCurrent({ kind, object: { metadata, status } }: Backend): boolean {
  if (kind === 'OpenBaoServer') return status?.observedGeneration === metadata.generation;
  const conditions = status?.conditions ?? [];
  return (
    conditions.length > 0 &&
    conditions.every(({ observedGeneration = 0 }) => observedGeneration >= (metadata.generation ?? 0))
  );
}

export interface VaultInputs {
  vault: Vault;
  backend: Backend | undefined;
  now: Date;
}

/** A Vault mirrors its backend's status, and never calls the server. */
export function syncVault({ vault, backend, now }: VaultInputs): Decision<VaultStatus> {
  const ref = backendRefOf(vault);
  const conditionsOf = (bound: Verdict, ready: Verdict): VaultStatus['conditions'] => [
    condition(vault, 'BackendBound', bound, now),
    condition(vault, 'Ready', ready, now),
  ];
  if (!('resource' in ref) || !backend) {
    const why = 'resource' in ref ? notFound(ref) : ref;
    return { status: { ready: false, conditions: conditionsOf(why, { ...why, reason: 'BackendUnbound' }) } };
  }
  const { status } = backend.object;
  const { address, initialized, sealed, version, caBundle } = status ?? {};
  const [what, current] = [`${backend.kind} ${ref.name}`, isCurrent(backend)];
  const ready = current && status?.ready === true;
  const cause = (current && readyOf(status)?.message) || 'its latest spec has not been checked yet';
  const conditions = conditionsOf(
    { status: 'True', reason: 'Bound', message: `bound to ${what}` },
    ready
      ? { status: 'True', reason: 'BackendReady', message: `${what} is ready` }
      : { status: 'False', reason: 'BackendNotReady', message: `${what} is not ready: ${cause}` },
  );
  return { status: { address, ready, initialized, sealed, version, caBundle, conditions } };
}
