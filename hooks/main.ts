import * as z from 'zod';
import { Fault } from '../api/fault.ts';
import { HSMPool } from '../api/kinds/hsm-pool.ts';
import { ObjectMeta } from '../api/kube/object.ts';
import {
  CRDS,
  DAEMON_SETS,
  DEPLOYMENTS,
  HSM_POOLS,
  type Resource,
  ROLLOUTS,
  STATEFUL_SETS,
} from '../api/kube/resource.ts';
import { OPERATOR_ACCOUNT } from '../api/names.ts';
import { PARTS } from '../api/parts.ts';
import { keepHeapSmall } from '../platform/heap.ts';
import { withOptionalTls } from '../platform/http/optional-tls.ts';
import { close, listen, serverOf } from '../platform/http/server.ts';
import { Job } from '../platform/jobs/job.ts';
import { Kube } from '../platform/kube/client.ts';
import { log } from '../platform/log.ts';
import { monitoringApp } from '../platform/metrics.ts';
import { terminated, within } from '../platform/schedule.ts';
import { CONTROLLERS } from './controllers.ts';
import { ownImage } from './controllers/hsmdevice/image.ts';
import { endLogins } from './providers/access/login.ts';
import { passOnIntervals } from './providers/hsm/intervals.ts';
import { dependenciesOf } from './dependencies.ts';
import { Metrics } from './metrics/metrics.ts';
import { measurePools } from './metrics/pools.ts';
import { measureResources } from './metrics/resources.ts';
import { Pools } from './providers/hsm/pools.ts';
import { accessHandlers } from './rest/access-route.ts';
import { backupHandlers } from './rest/backup-routes.ts';
import { Callers } from './rest/caller.ts';
import { poolHandlers } from './rest/pool-routes.ts';
import { BINDINGS, rightsBy } from './rest/rights.ts';
import { SECRET_HANDLERS } from './rest/secret-routes.ts';
import { restApp } from './rest/server.ts';
import { sweepSignIns } from './rest/sign-in.ts';
import { usageHandlers } from './rest/usage.ts';
import { SLIM_CACHES } from './runtime/caches.ts';
import { digestWith } from './runtime/digest.ts';
import { Informers } from './runtime/informers.ts';
import { loadApiCertificate, loadCertificate, loadKeys } from './runtime/keys.ts';
import { followEngineLease, Leader } from './runtime/leader.ts';
import { registrarOf } from './runtime/register.ts';
import { Running } from './runtime/running.ts';
import { hookApp } from './runtime/server.ts';

export interface HooksOptions {
  namespace: string;
  podName: string;
  deviceNamespaces: string[];
  /** The parts that the install has no CRDs and no rights for. */
  without: string[];
  agentImage?: string;
  hookAddress: string;
  /** Where a shared Metacontroller reaches `hookAddress`, over TLS. */
  hookUrl?: string;
  /** The Lease of the Metacontroller in this Pod. Without one, this replica always leads. */
  engineLease?: string;
  apiAddress: string;
  metricsAddress: string;
}

function hostOf(hookUrl: string): string {
  if (URL.canParse(hookUrl) && hookUrl.startsWith('https://')) return new URL(hookUrl).hostname;
  throw new Fault('InvalidInput', '--hook-url must be an https:// address, since every call carries secrets');
}

function kindsOf(part: string): Resource[] {
  const kinds = Object.hasOwn(PARTS, part) && PARTS[part];
  if (kinds) return kinds;
  throw new Fault('InvalidInput', `--without takes ${Object.keys(PARTS).join(', ')}, and not "${part}"`);
}

/** Serves Metacontroller's hooks, the REST API and metrics until it is told to stop. */
export async function runHooks(options: HooksOptions): Promise<void> {
  const { namespace, podName, hookUrl, engineLease } = options;
  const leftOut = options.without.flatMap(kindsOf);
  keepHeapSmall();
  const kube = new Kube();
  const metrics = new Metrics();
  let ready = false;
  const monitoring = await listen(serverOf(monitoringApp(metrics.registry, () => ready)), options.metricsAddress);

  const operator = { namespace, name: OPERATOR_ACCOUNT };
  const keys = await loadKeys(kube, namespace);
  const tls = hookUrl === undefined ? undefined : await loadCertificate(kube, namespace, hostOf(hookUrl));
  const image = options.agentImage ? { image: options.agentImage } : await ownImage(kube, { namespace, name: podName });
  const digest = digestWith(keys.digestKey);
  const informers = new Informers(kube, leftOut);
  const pools = new Pools(kube, informers, operator, options.deviceNamespaces);

  // Until the caches are full and every agent has been tried, an answer could report an outage that is not there.
  await pools.ready();
  const workloadKinds = [
    DEPLOYMENTS,
    STATEFUL_SETS,
    DAEMON_SETS,
    ...((await kube.get(CRDS, { name: 'rollouts.argoproj.io' }, z.unknown())) ? [ROLLOUTS] : []),
  ];
  const leader = engineLease
    ? followEngineLease(kube, informers, { namespace, name: engineLease }, podName)
    : new Leader(true);
  const install = { ...image, operator };
  const dependencies = dependenciesOf({ kube, informers, leader, pools, digest, metrics, install, workloadKinds });
  let registering: Job | undefined;
  const running = new Running(CONTROLLERS, dependencies, () => registering?.trigger());
  const rights = rightsBy(kube, informers.get(BINDINGS).items, namespace);
  const certManager = informers.get({
    resource: CRDS,
    schema: z.object({ metadata: ObjectMeta }),
    fieldSelector: 'metadata.name=certificaterequests.cert-manager.io',
    metadataOnly: true,
  });
  await running.startDue();
  passOnIntervals(pools, [informers.get(SLIM_CACHES.hsmSecrets), informers.get(SLIM_CACHES.clusterHsmSecrets)]);
  measurePools(metrics.registry, pools, informers.get({ resource: HSM_POOLS, schema: HSMPool }).items);
  measureResources(metrics.registry, running.controllers);

  const app = hookApp(running.hooks, keys.hookToken, metrics);
  const rest = restApp(
    {
      ...SECRET_HANDLERS,
      ...poolHandlers(kube, pools),
      ...backupHandlers(dependencies),
      ...usageHandlers(dependencies),
      ...accessHandlers(rights),
    },
    pools,
    new Callers(kube, namespace, keys.sessionKey),
    rights,
  );
  const sweeping = sweepSignIns(kube, namespace);
  const servers = [
    await listen(serverOf(app, tls), options.hookAddress),
    await listen(withOptionalTls(serverOf(rest), await loadApiCertificate(kube, namespace)), options.apiAddress),
  ];
  const url = hookUrl?.replace(/\/$/, '') ?? `http://${options.hookAddress}`;
  const register = registrarOf(kube, running.hooks, () => ({
    namespace,
    url,
    token: keys.hookToken,
    certificate: tls?.cert,
    rollouts: workloadKinds.includes(ROLLOUTS),
    certManager: certManager.items.size > 0,
  }));
  await register();
  registering = new Job('registering with Metacontroller', 60_000, () => running.startDue().then(register));
  certManager.subscribe(() => registering.trigger());
  ready = true;
  log.info('the hooks are running');

  await terminated();
  ready = false;
  await Promise.all([registering.stop(), sweeping.stop(), ...servers.map(close)]);
  await within(2000, endLogins(), () => undefined);
  await close(monitoring);
}
