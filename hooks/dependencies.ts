import type { Resource } from '../api/kube/resource.ts';
import type { Kube } from '../platform/kube/client.ts';
import type { AgentInstall } from './runtime/install.ts';
import { ObjectVersions } from './delivery/object-versions.ts';
import { Deliveries } from './delivery/receipts.ts';
import { Workloads } from './delivery/workloads.ts';
import { WrittenTargets } from './delivery/written.ts';
import type { Metrics } from './metrics/metrics.ts';
import { HsmSource } from './providers/hsm/source.ts';
import type { Pools } from './providers/hsm/pools.ts';
import { ServerAccess } from './providers/access/server-access.ts';
import { Connections } from './providers/vault/connections.ts';
import type { Digest } from './runtime/digest.ts';
import type { Informers } from './runtime/informers.ts';
import type { Leader } from './runtime/leader.ts';

/** What the process has set up before any controller. */
export interface Environment {
  kube: Kube;
  informers: Informers;
  leader: Leader;
  pools: Pools;
  digest: Digest;
  metrics: Metrics;
  install: AgentInstall;
  /** The kinds of workload that can be restarted. */
  workloadKinds: Resource[];
}

/** What every controller is made from. Whatever two controllers share is here. */
export interface Dependencies extends Environment {
  hsm: HsmSource;
  access: ServerAccess;
  connections: Connections;
  written: WrittenTargets;
  versions: ObjectVersions;
  deliveries: Deliveries;
  workloads: Workloads;
}

export function dependenciesOf(environment: Environment): Dependencies {
  const { informers, pools, metrics, workloadKinds } = environment;
  const hsm = new HsmSource(pools, metrics);
  const access = new ServerAccess(environment, hsm);
  return {
    ...environment,
    hsm,
    access,
    connections: new Connections(access),
    written: new WrittenTargets(informers),
    versions: new ObjectVersions(informers),
    deliveries: new Deliveries(),
    workloads: new Workloads(informers, workloadKinds),
  };
}
