// Which objects use each path, and which workloads use what those deliver.
import * as z from 'zod';
import { matcherOf } from '../../api/glob.ts';
import { deliverySpec, sourcesOf } from '../../api/kinds/delivery.ts';
import { type CommonStatus, readyOf } from '../../api/kinds/kind.ts';
import { KMSSecret } from '../../api/kinds/kms-secret.ts';
import { OpenBaoServer } from '../../api/kinds/openbao-server.ts';
import { RemoteOpenBao } from '../../api/kinds/remote-openbao.ts';
import type { ObjectMeta } from '../../api/kube/object.ts';
import { CRON_JOBS, KMS_SECRETS, OPENBAO_SERVERS, REMOTE_OPENBAOS } from '../../api/kube/resource.ts';
import { parse } from '../../api/fault.ts';
import { sharesPath } from '../../api/wire/openbao-names.ts';
import type { PathUser } from '../../api/wire/rest.ts';
import { targetIn } from '../delivery/prepare.ts';
import type { Place } from '../delivery/target.ts';
import { Workload } from '../delivery/workload.ts';
import type { Dependencies } from '../dependencies.ts';
import type { DeviceRef } from '../providers/hsm/access.ts';
import { SLIM_CACHES } from '../runtime/caches.ts';
import type { Handlers } from './call.ts';

/** One mention of a path or a glob in a spec. */
interface Use {
  kind: string;
  object: { metadata: ObjectMeta; status?: CommonStatus | undefined };
  glob: string;
  deviceRef: DeviceRef | undefined;
  keys?: string[] | undefined;
  /** A cluster-scoped object's has no namespace. */
  target?: Place;
}

const CredentialRef = z.object({ hsmPath: z.string(), deviceRef: deliverySpec.deviceRef, key: z.string().optional() });

function credentialsIn(part: unknown): z.infer<typeof CredentialRef>[] {
  if (!(part instanceof Object)) return [];
  const { data } = CredentialRef.safeParse(part);
  return data ? [data] : Object.values(part).flatMap(credentialsIn);
}

function usesIn({ informers }: Dependencies): () => Use[] {
  const delivering = [informers.get(SLIM_CACHES.hsmSecrets), informers.get(SLIM_CACHES.clusterHsmSecrets)];
  const loggingIn = [
    informers.get({ resource: KMS_SECRETS, schema: KMSSecret }),
    informers.get({ resource: REMOTE_OPENBAOS, schema: RemoteOpenBao }),
  ];
  const servers = informers.get({ resource: OPENBAO_SERVERS, schema: OpenBaoServer });
  return () => [
    ...delivering.flatMap(({ resource: { kind }, items }) =>
      [...items.values()].flatMap((object) =>
        sourcesOf(object).flatMap(({ path, glob = path, keys }) => {
          const { at: target } = targetIn(object.metadata.namespace, object);
          return glob ? { kind, object, glob, deviceRef: object.spec.deviceRef, keys, target } : [];
        }),
      ),
    ),
    ...loggingIn.flatMap(({ resource: { kind }, items }) =>
      [...items.values()].flatMap((object) =>
        credentialsIn(object.spec).map(({ hsmPath: glob, deviceRef, key }) => ({
          kind,
          object,
          glob,
          deviceRef,
          keys: key ? [key] : undefined,
        })),
      ),
    ),
    ...[...servers.items.values()].map((object) => ({
      kind: OPENBAO_SERVERS.kind,
      object,
      glob: sharesPath(object.metadata),
      deviceRef: object.spec.deviceRef,
    })),
  ];
}

/** Read when they are asked for, since the cache keeps only what restarts need. */
async function fetchWorkloads({ kube, workloadKinds }: Dependencies, namespaces: string[]): Promise<Workload[]> {
  const wanted = namespaces.includes('') ? [undefined] : [...new Set(namespaces)];
  const lists = [...workloadKinds, CRON_JOBS].flatMap((resource) =>
    wanted.map(async (namespace) =>
      (await kube.list(resource, Workload, { namespace })).map((workload) => ({ ...workload, kind: resource.kind })),
    ),
  );
  return (await Promise.all(lists)).flat();
}

const reads = ({ uses }: Workload, target: Place): boolean =>
  uses.some(
    ({ kind, namespace, name }) =>
      kind === target.kind && name === target.name && [namespace, ''].includes(target.namespace),
  );

/** A caller is told the objects of their own namespaces and of the cluster. The rest are only counted. */
export function usageHandlers(dependencies: Dependencies): Handlers<'usage'> {
  const allUses = usesIn(dependencies);
  return {
    async usage({ reach, device, pool, query }) {
      const only = parse(z.string().optional(), query['path'], 'path');
      const heads = pool.state.view.members.flatMap((member) => [...member.heads.values()]);
      const known = [...new Set(heads.map(({ path }) => path))];
      const isWanted = (path: string): boolean =>
        (only === undefined || path === only || (only.endsWith('/') && path.startsWith(only))) &&
        reach.namespaceFor(path) !== undefined;
      const mayKnow = ({ metadata: { namespace } }: { metadata: ObjectMeta }): boolean =>
        reach.isWhole || ['', ...reach.namespaces].includes(namespace);
      const uses = allUses()
        .filter(({ deviceRef }) => dependencies.pools.find(deviceRef)?.device === device)
        .flatMap((use) =>
          (use.glob.includes('*') ? known.filter(matcherOf(use.glob)) : [use.glob])
            .filter(isWanted)
            .map((path) => ({ ...use, path })),
        );
      const visible = uses.filter(({ object }) => mayKnow(object));
      const namespaces = visible.flatMap(({ target }) => target?.namespace ?? []);
      const workloads =
        only === undefined ? undefined : (await fetchWorkloads(dependencies, namespaces)).filter(mayKnow);
      const users = visible.map(({ path, glob, kind, object: { metadata, status }, keys, target }): PathUser => {
        const { status: ready = 'Unknown', reason = 'New' } = readyOf(status) ?? {};
        const readers = workloads?.filter((workload) => target && reads(workload, target));
        return {
          path,
          kind,
          namespace: metadata.namespace,
          name: metadata.name,
          ready,
          reason,
          keys,
          glob: glob === path ? undefined : glob,
          workloads: readers?.map((each) => `${each.kind} ${each.metadata.namespace}/${each.metadata.name}`),
        };
      });
      const hidden = uses.filter(({ object }) => !mayKnow(object)).map(({ path, keys }) => ({ path, keys }));
      return { users, hidden };
    },
  };
}
