import { readyOf } from '../../../api/kinds/kind.ts';
import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import type { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import type { Vault, VaultStatus } from '../../../api/kinds/vault.ts';
import { OPENBAO_SERVERS, REMOTE_OPENBAOS, type Resource } from '../../../api/kube/resource.ts';
import { GROUP, type ObjectName } from '../../../api/names.ts';
import { condition, type Verdict } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';

export type Backend =
  { kind: 'OpenBaoServer'; object: OpenBaoServer } | { kind: 'RemoteOpenBao'; object: RemoteOpenBao };

interface BackendRef extends ObjectName {
  resource: Resource;
}

const unbound = (reason: string, message: string): Verdict => ({ status: 'False', reason, message });

/** The backend that a Vault names, or why it names none. */
export function backendRefOf({ metadata, spec: { backendRef = {} } }: Vault): BackendRef | Verdict {
  const { group, kind, workspace, name = '' } = backendRef;
  const resource = [OPENBAO_SERVERS, REMOTE_OPENBAOS].find((each) => each.kind === kind);
  if (group && group !== GROUP) return unbound('UnsupportedGroup', `backendRef.group must be ${GROUP}, or empty`);
  if (workspace)
    return unbound('CrossWorkspace', 'a backend must be in the same namespace; remove backendRef.workspace');
  if (!name.trim()) return unbound('NoBackendRef', 'backendRef.name is empty; name a backend');
  if (!resource) return unbound('UnsupportedKind', 'backendRef.kind must be OpenBaoServer or RemoteOpenBao');
  return { resource, namespace: metadata.namespace, name };
}

export const notFound = ({ resource, name }: BackendRef): Verdict =>
  unbound('BackendNotFound', `there is no ${resource.kind} ${name.slice(0, 253)} in this namespace; create it`);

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

/** A Vault never calls its server. */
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
