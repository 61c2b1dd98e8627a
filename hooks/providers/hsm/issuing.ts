// What the controllers of issuers and of requests share.
import { attempt, Fault } from '../../../api/fault.ts';
import { HSMIssuer } from '../../../api/kinds/hsm-issuer.ts';
import { HSM_ISSUERS } from '../../../api/kube/resource.ts';
import type { PoolClient } from './pool-client.ts';
import type { Pools } from './pools.ts';

export const ISSUERS = { resource: HSM_ISSUERS, schema: HSMIssuer };

/** The issuer's pool, unless other tokens have taken its place: their roots must not become trusted unasked. */
export const poolOf = (pools: Pools, { spec }: HSMIssuer): PoolClient | Fault =>
  attempt(() => {
    const { device, client } = pools.choose(spec.deviceRef);
    const hold = pools.holdOf(device);
    if (hold) throw hold;
    return client;
  });

/** An agent of an older release does not know the call. */
export const asAgentFault = (error: unknown, node: string): Fault =>
  Fault.from(error).reason === 'NotFound'
    ? new Fault(
        'AgentUnreachable',
        `the agent on node ${node} does not know this HSMIssuer yet; if this lasts, upgrade it`,
      )
    : Fault.from(error);
