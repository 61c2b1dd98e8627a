import * as z from 'zod';
import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { ObjectMeta } from '../../../api/kube/object.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import type { DeviceRef } from '../../providers/hsm/access.ts';
import type { PoolClient } from '../../providers/hsm/pool-client.ts';
import type { SecretCache } from './secret-cache.ts';

export const MemberPod = z.object({
  metadata: ObjectMeta,
  status: z
    .object({
      podIP: z.string().optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).default([]),
    })
    .prefault({}),
});
export type MemberPod = z.infer<typeof MemberPod>;

export interface Pool {
  device: HSMDevice;
  client: Pick<PoolClient, 'call' | 'callEach' | 'state' | 'writes'>;
}

/** What a server is reconciled with. `secrets` and `pods` are caches of what has the server's label, by `namespace/name`. */
export interface ServerDependencies {
  kube: Pick<Kube, 'get' | 'create' | 'request'>;
  secrets: Pick<SecretCache, 'get' | 'load'>;
  pods: ReadonlyMap<string, MemberPod>;
  choose: (ref: DeviceRef | undefined) => Pool;
}

/** One run of a server's job: the dependencies, and the object as it was when the run began. */
export interface Round extends ServerDependencies {
  server: OpenBaoServer;
}

export const poolOf = ({ choose, server }: Round): Pool => choose(server.spec.deviceRef);
