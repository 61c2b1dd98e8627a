import { readFile } from 'node:fs/promises';
import { HSMIssuer } from '../api/kinds/hsm-issuer.ts';
import { Pod } from '../api/kube/object.ts';
import { HSM_ISSUERS, PODS, selectorOf } from '../api/kube/resource.ts';
import {
  accountSubject,
  AGENT_METRICS_PORT,
  AGENT_PORT,
  agentAccountName,
  ANNOTATION,
  appLabels,
  keyOf,
  type ObjectName,
  poolAudience,
} from '../api/names.ts';
import type { AgentState } from '../api/wire/agent.ts';
import type { AgentSettings } from '../api/wire/agent-settings.ts';
import { keepHeapSmall } from '../platform/heap.ts';
import { certify } from '../platform/http/certificate.ts';
import { close, listen, serverOf } from '../platform/http/server.ts';
import { Kube } from '../platform/kube/client.ts';
import { Watch } from '../platform/kube/watch.ts';
import { log, logFault } from '../platform/log.ts';
import { monitoringApp } from '../platform/metrics.ts';
import { Fleet } from '../platform/pool/fleet.ts';
import { idOf, type Replica } from '../platform/pool/view.ts';
import type { Job } from '../platform/jobs/job.ts';
import { pause, terminated, within } from '../platform/schedule.ts';
import type { PcscdFolders } from './discovery/usb-nodes.ts';
import { TokenDiscovery, type DiscoveryOptions } from './discovery/token-discovery.ts';
import { handlersOf } from './server/handlers.ts';
import { PluginKeyServer } from './kms-plugin/key-server.ts';
import { oldPinOf, watchPinSecret } from './pin/pin-secret.ts';
import { PoolPins } from './pin/pool-pins.ts';
import { trusteesOf } from './replication/identities.ts';
import { announcedReplicas } from './replication/replica.ts';
import { PoolCoordinator } from './replication/coordinator.ts';
import { callerCheck } from './server/caller.ts';
import { Feed } from './server/feed.ts';
import { agentMetrics } from './server/metrics.ts';
import { startReporter } from './server/reporter.ts';
import { agentServer } from './server/server.ts';
import { StateSecret } from './state-secret.ts';
import { ClusterCheckpoints } from './store/disk/checkpoints.ts';
import { foldersIn } from './store/disk/folder.ts';
import type { Token } from './discovery/token.ts';
import { TokenMaintenance } from './token-maintenance.ts';
import { REAL_WORLD } from './world.ts';

export interface AgentOptions extends PcscdFolders {
  device: ObjectName;
  settings: AgentSettings;
  /** The hooks' ServiceAccount. */
  operator: ObjectName;
  node: string;
  podName: string;
  podIp: string;
  peerTokenFile: string;
  claimFolder: string;
  /** The node's folder of records. */
  records?: string;
  /** The KMS plugin's PIN file. */
  nodePinFile?: string;
}

/** Runs the node agent until it is told to stop. */
export async function runAgent(options: AgentOptions): Promise<void> {
  const { device, settings, node } = options;
  keepHeapSmall();
  const kube = new Kube();
  await kube.access();
  const certified = await certify({ subject: 'CN=hsm-secrets-agent' });
  const pod = { namespace: device.namespace, name: options.podName };
  let running:
    | { discovery: TokenDiscovery; keyServer?: PluginKeyServer; maintenance: TokenMaintenance; reporter?: Job }
    | undefined;

  const tokens = (): Token[] => running?.discovery.tokens ?? [];
  const fleet = new Fleet(
    async () => (await readFile(options.peerTokenFile, 'utf8')).trim(),
    (changed) => {
      // A peer's new version normally arrives by the primary's own write. Each token's loop finds the rest in a second.
      if (changed === 'everything') running?.maintenance.nudge();
    },
  );
  const pods: Watch<Pod> = new Watch(kube, {
    resource: PODS,
    schema: Pod,
    namespace: device.namespace,
    labelSelector: selectorOf(appLabels('discovery', device.name)),
    onChange: () => fleet.follow([...pods.items.values()].filter(({ metadata }) => metadata.name !== pod.name)),
  });
  const secretChanged = (): void => {
    running?.discovery.nudge();
    publishSoon();
  };
  const memory = new StateSecret(kube, device, secretChanged);
  const pinSecret = watchPinSecret(kube, device, settings, secretChanged);
  const poolPins = new PoolPins(memory, memory);

  const recipientOf = (id: string): string | undefined =>
    trusteesOf(coordinator.view()).find((replica) => idOf(replica) === id)?.state.recipient;
  const remoteReplicas = (): Replica[] => fleet.replicas();
  const localReplicas = (): Replica[] => announcedReplicas(node, tokens(), remoteReplicas, recipientOf);
  const coordinator: PoolCoordinator = new PoolCoordinator({
    node,
    memory,
    world: REAL_WORLD,
    replicas: () => [...localReplicas(), ...remoteReplicas()],
    encryptsNewPool: () => settings.recordFormat !== 1 && !feed.hasOlderSubscriber,
    expectsTokens() {
      const states = [state(), ...fleet.links.flatMap((link) => link.state ?? [])];
      const isOpening = states.flatMap((each) => each.tokens).some(({ fault }) => fault?.reason === 'LoginPending');
      return isOpening || states.length < pods.items.size || !running?.discovery.settled;
    },
  });

  function state(): AgentState {
    // This screens a token that has just been opened, before anyone is told of it.
    localReplicas();
    return {
      tokens: (running?.keyServer ?? running?.discovery)?.states() ?? [],
      remembered: coordinator.remembered(),
      oldPin: oldPinOf(pinSecret.pins, poolPins),
      hasOlderCaller: feed.hasOlderSubscriber || undefined,
      fault: running?.discovery.fault?.toJSON(),
    };
  }
  const feed: Feed = new Feed({
    state,
    heads: () => new Map(localReplicas().map((replica) => [idOf(replica), replica.heads])),
  });
  let scheduled = false;
  function publishSoon(): void {
    if (scheduled) return;
    scheduled = true;
    setImmediate(() => {
      scheduled = false;
      try {
        if (!feed.flush()) return;
        running?.maintenance.nudge();
        running?.reporter?.trigger();
      } catch (error) {
        logFault(error, 'publishing failed');
      }
    });
  }

  const handlers = handlersOf({
    coordinator,
    tokens,
    localReplicas,
    storedSoPin: () => memory.soPin(),
    fetchIssuer: async (name) => (await kube.get(HSM_ISSUERS, { name }, HSMIssuer))?.spec,
    setRescanSeconds: (seconds) => running && (running.maintenance.rescanSeconds = seconds),
  });
  const agents = { namespace: device.namespace, name: agentAccountName(device.name) };
  const checkCaller = callerCheck(kube, {
    audience: poolAudience(device),
    subjects: [options.operator, agents].map(accountSubject),
  });
  const server = await listen(
    agentServer({ certified, checkCaller, handlers, feed }),
    `[${options.podIp}]:${AGENT_PORT}`,
  );

  // Ready once it has looked at its tokens and said so, which a rolling update waits for before the next node.
  const isReady = (): boolean =>
    running?.discovery.settled === true && (published()?.includes(certified.fingerprint) ?? false);
  const published = (): string | undefined => pods.items.get(keyOf(pod))?.metadata.annotations[ANNOTATION.report];
  await listen(
    serverOf(monitoringApp(agentMetrics(keyOf(device), node), isReady)),
    `[${options.podIp}]:${AGENT_METRICS_PORT}`,
  );
  await Promise.all([pods.synced, memory.watch.synced, pinSecret.watch?.synced]);
  // A copy of a peer's token is kept out from the start only if that peer has been heard.
  await within<unknown>(2000, Promise.all(fleet.links.map(({ tried }) => tried)), () => undefined);
  const checkpoints = new ClusterCheckpoints(memory);
  const discoveryOptions: DiscoveryOptions = {
    ...options,
    ...settings,
    deviceName: device.name,
    ledger: memory,
    notes: memory,
    pins: pinSecret.pins,
    poolPins,
    startsOn: settings.storage ?? 'token',
    folders: options.records ? foldersIn(options.records) : undefined,
    checkpoints,
    remembered: () => coordinator.newest(),
    screen: localReplicas,
    world: REAL_WORLD,
    onTokens: publishSoon,
    onChange(token, paths) {
      if (token.opened) feed.changed(token.opened.tokenReplica.membership.id, paths);
      publishSoon();
    },
  };
  const keyServer = options.nodePinFile ? new PluginKeyServer(options.nodePinFile, discoveryOptions) : undefined;
  const discovery = keyServer ? await keyServer.start() : new TokenDiscovery(discoveryOptions);
  const stopped = terminated();
  running = {
    discovery,
    keyServer,
    maintenance: new TokenMaintenance({
      node,
      coordinator,
      tokens,
      localReplicas,
      remoteReplicas,
      onChange: publishSoon,
    }),
  };
  // The report is what tells callers of this agent. Holding it back briefly spares them a moment with no tokens.
  for (let waited = 0; !discovery.settled && waited < 150; waited++) await pause(20);
  running.reporter = startReporter(kube, {
    pod,
    node,
    deviceName: device.name,
    fingerprint: certified.fingerprint,
    state,
    published,
  });
  log.info({ device: keyOf(device), node }, 'the agent is running');

  await stopped;
  feed.close();
  await within<unknown>(5000, Promise.all([close(server), running.maintenance.stop()]), () => undefined);
  await discovery.close();
  await keyServer?.stop();
  await within(
    5000,
    checkpoints.stop().catch(() => undefined),
    () => undefined,
  );
}
