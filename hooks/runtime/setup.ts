import type { CommonStatus } from '../../api/kinds/kind.ts';
import type { Stored } from '../../api/kube/object.ts';
import type { Resource } from '../../api/kube/resource.ts';
import type { Kube } from '../../platform/kube/client.ts';
import type { AgentInstall } from '../controllers/hsmdevice/agent-pod.ts';
import type { Metrics } from '../metrics/metrics.ts';
import type { Digest } from './digest.ts';
import type { Hook } from './shell.ts';
import type { Pools } from '../providers/hsm/pools.ts';

/** What every controller is started with. */
export interface Setup {
  kube: Kube;
  pools: Pools;
  digest: Digest;
  metrics: Metrics;
  install: AgentInstall;
  /** The kinds of workload that can be restarted. */
  workloads: Resource[];
  leads: () => boolean;
}

/** Controllers that have been started, and whose caches are full. */
export interface Started {
  hooks: Hook[];
  /** By kind, then by `namespace/name`. */
  kinds: Record<string, ReadonlyMap<string, Stored & { status?: CommonStatus | undefined }>>;
  /** Wakes every parent that is behind. */
  wakeAll: () => void;
}
