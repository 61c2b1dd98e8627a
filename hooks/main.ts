import { z } from 'zod';
import { Fault } from '../api/fault.ts';
import { CRDS, DAEMON_SETS, DEPLOYMENTS, ROLLOUTS, STATEFUL_SETS } from '../api/kube/resource.ts';
import { OPERATOR_ACCOUNT } from '../api/names.ts';
import { keepHeapSmall } from '../platform/heap.ts';
import { close, listen, serverOf } from '../platform/http/server.ts';
import { Kube } from '../platform/kube/client.ts';
import { log } from '../platform/log.ts';
import { monitoringApp } from '../platform/metrics.ts';
import { terminated } from '../platform/schedule.ts';
import { type Controllers, startControllers } from './controllers.ts';
import { ownImage } from './controllers/hsmdevice/image.ts';
import { loadCertificate, loadKeys } from './runtime/keys.ts';
import { followEngine } from './runtime/leader.ts';
import { Metrics } from './metrics/metrics.ts';
import { register } from './runtime/register.ts';
import { Callers } from './rest/caller.ts';
import { poolHandlers } from './rest/pool-routes.ts';
import { SECRET_HANDLERS } from './rest/secret-routes.ts';
import { restApp } from './rest/server.ts';
import { usageHandlers } from './rest/usage.ts';
import { digestWith } from './runtime/digest.ts';
import { hookApp } from './runtime/server.ts';
import { Pools } from './providers/hsm/pools.ts';

export interface HooksOptions {
  namespace: string;
  podName: string;
  deviceNamespaces: string[];
  agentImage?: string;
  hookAddress: string;
  /** Where a shared Metacontroller reaches `hookAddress`, over TLS. */
  hookUrl?: string;
  /** The Lease of the Metacontroller in this Pod. Without one, this replica always wakes parents. */
  engineLease?: string;
  apiAddress: string;
  metricsAddress: string;
}

function hostOf(hookUrl: string): string {
  if (URL.canParse(hookUrl) && hookUrl.startsWith('https://')) return new URL(hookUrl).hostname;
  throw new Fault('InvalidInput', '--hook-url must be an https:// address, since every call carries secrets');
}

/** Serves Metacontroller's hooks, the REST API and metrics until it is told to stop. */
export async function runHooks(options: HooksOptions): Promise<void> {
  const { namespace, podName, hookUrl, engineLease } = options;
  keepHeapSmall('small');
  const kube = new Kube();
  const metrics = new Metrics();
  let ready = false;
  const monitoring = await listen(serverOf(monitoringApp(metrics.registry, () => ready)), options.metricsAddress);

  const operator = { namespace, name: OPERATOR_ACCOUNT };
  const keys = await loadKeys(kube, namespace);
  const tls = hookUrl === undefined ? undefined : await loadCertificate(kube, namespace, hostOf(hookUrl));
  const image = options.agentImage ? { image: options.agentImage } : await ownImage(kube, { namespace, name: podName });
  const digest = digestWith(keys.digestKey);
  const pools = new Pools(kube, operator, options.deviceNamespaces);

  // Until the caches are full and every agent has been tried, an answer could report an outage that is not there.
  await pools.ready();
  const workloads = [
    DEPLOYMENTS,
    STATEFUL_SETS,
    DAEMON_SETS,
    ...((await kube.get(CRDS, { name: 'rollouts.argoproj.io' }, z.unknown())) ? [ROLLOUTS] : []),
  ];
  let controllers: Controllers | undefined = undefined;
  const leads = engineLease
    ? followEngine(kube, { namespace, name: engineLease }, podName, () => controllers?.wakeAll())
    : () => true;
  controllers = await startControllers({
    kube,
    pools,
    digest,
    metrics,
    install: { ...image, operator },
    workloads,
    leads,
  });
  controllers.wakeAll();

  const hooks = hookApp(controllers.hooks, keys.hookToken, metrics);
  const rest = restApp(
    { ...SECRET_HANDLERS, ...poolHandlers(kube), ...usageHandlers(pools, controllers.secrets) },
    pools,
    new Callers(kube, keys.sessionKey),
  );
  const servers = [
    await listen(serverOf(hooks, tls), options.hookAddress),
    await listen(serverOf(rest), options.apiAddress),
  ];
  const url = hookUrl?.replace(/\/$/, '') ?? `http://${options.hookAddress}`;
  const registering = await register(kube, {
    namespace,
    url,
    token: keys.hookToken,
    certificate: tls?.cert,
    rollouts: workloads.includes(ROLLOUTS),
  });
  ready = true;
  log.info('the hooks are running');

  await terminated();
  ready = false;
  await Promise.all([registering.stop(), ...servers.map(close)]);
  await close(monitoring);
}
