import type { OpenBaoServer, OpenBaoServerStatus } from '../../../api/kinds/openbao-server.ts';
import type { KubeObject } from '../../../api/kube/object.ts';
import { OPENBAO_SERVERS } from '../../../api/kube/resource.ts';
import { echoOf, stamped } from '../../runtime/children.ts';
import { backoff, failing, readiness, type Verdict } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';
import { adoptionsOf, conflictIn, deploying, unwrittenOf } from '../../runtime/named-children.ts';
import { CHILDREN, childrenOf } from './children.ts';
import { statusOf } from './status.ts';
import type { Findings } from './reconciler.ts';

export interface ServerInputs {
  server: OpenBaoServer;
  children: KubeObject[];
  occupants: KubeObject[];
  namespace?: KubeObject;
  /** Absent until a round has ended for this generation. */
  findings: Findings | undefined;
  /** The fingerprint of the members' certificate, once there is one. */
  certificate: string | undefined;
  /** The attempt at initialisation that the certificate is from. */
  attempt?: number;
  digest: Digest;
  now: Date;
}

export function syncServer(inputs: ServerInputs): Decision<OpenBaoServerStatus> {
  const { server, children, occupants, findings, certificate, digest, now } = inputs;
  function status(obstacle?: Verdict): OpenBaoServerStatus {
    if (findings) return statusOf({ server, findings, certificate, obstacle, now });
    const before = server.status ?? {};
    if (!obstacle && before.observedGeneration === server.metadata.generation) return before;
    const conditions = readiness(server, obstacle ?? deploying('the members have not been asked yet'), now);
    return { ...before, phase: 'Pending', ready: false, conditions };
  }

  const kept = children.map(echoOf);
  const conflict = conflictIn(occupants, OPENBAO_SERVERS, server);
  if (conflict) return { status: status(failing(conflict)), kept, recheckSeconds: backoff(server, now) };
  const adoptions = adoptionsOf(occupants, CHILDREN, OPENBAO_SERVERS, server);
  if (adoptions.length > 0) return { leave: true, effects: adoptions };
  // The Pods would mount whatever Secret has the certificate's name.
  if (!certificate) return { status: status(), kept };

  const wanted = childrenOf(server, { ...inputs, certificate, stopped: findings?.replacing }).map((child) =>
    stamped(child, digest),
  );
  return { status: status(unwrittenOf(wanted, children)), children: wanted };
}
