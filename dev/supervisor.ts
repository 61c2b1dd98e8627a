import { chmodSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Fault, type FaultData } from '../api/fault.ts';
import { HSMDevice } from '../api/kinds/hsm-device.ts';
import { HSMPool } from '../api/kinds/hsm-pool.ts';
import { readyOf } from '../api/kinds/kind.ts';
import { HSM_DEVICES, HSM_POOLS } from '../api/kube/resource.ts';
import { OPERATOR_ACCOUNT, OPERATOR_NAMESPACE, poolName } from '../api/names.ts';
import type { Place } from '../api/roster.ts';
import { exchange } from '../platform/http/client.ts';
import type { Kube } from '../platform/kube/client.ts';
import { logFault } from '../platform/log.ts';
import { Job } from '../platform/jobs/job.ts';
import { terminated } from '../platform/schedule.ts';
import { quoted } from '../platform/shell.ts';
import { type Cluster, flagsOf, startControlPlane } from './control-plane.ts';
import { runPlugins, SERVER_DIR } from './encryption.ts';
import {
  createDevice,
  createNodes,
  installKinds,
  installOperator,
  shippedEngineFlags,
  shippedEnvironment,
} from './install.ts';
import { commandPath, DEV_DEVICE, infoPath, nodeName, readInfo, type StackInfo, SUPERVISOR } from './layout.ts';
import { LONG_TOKEN_SECONDS, PodRunner } from './pod-runner.ts';
import { freeAddress } from './ports.ts';
import { type Launch, Processes } from './processes.ts';
import { metacontrollerPath, programPath } from './programs.ts';
import { newToken, plug, pluggedIn } from './tokens.ts';

export interface StackOptions {
  dir: string;
  nodes: number;
  tokens: number;
  /** The first nodes are the control plane, with an API server each. */
  apiServers?: number;
  /** Where a new stack's HSMDevice keeps its records. */
  storage?: Place | undefined;
  detach: boolean;
}

/** What the supervisor tells the command that started it. */
export type News = { step: string } | { ready: true } | { fault: FaultData };

const tell = (news: News): void => void (process.connected && process.send?.(news, () => undefined));

function writeCommands(dir: string): void {
  const commands = {
    'hsm-secrets': [process.execPath, commandPath('hsm-secrets')],
    'kubectl-hsm': [process.execPath, commandPath('kubectl-hsm')],
    'kubectl_complete-hsm': [process.execPath, commandPath('kubectl-complete-hsm')],
    kubectl: [programPath('kubectl')],
  };
  mkdirSync(join(dir, 'bin'), { recursive: true });
  for (const [name, words] of Object.entries(commands)) {
    // This folder may be on PATH from an earlier run.
    if (words[0] === join(dir, 'bin', name)) continue;
    writeFileSync(join(dir, 'bin', name), `#!/bin/sh\nexec ${words.map(quoted).join(' ')} "$@"\n`);
    chmodSync(join(dir, 'bin', name), 0o755);
  }
}

async function startOperator(dir: string, info: StackInfo, cluster: Cluster, processes: Processes): Promise<void> {
  const account = { namespace: OPERATOR_NAMESPACE, name: OPERATOR_ACCOUNT };
  const token = await cluster.kube.tokenFor(account, { expirationSeconds: LONG_TOKEN_SECONDS });
  const acting = cluster.actingAs(join(dir, 'pki/operator'), token);
  const own = (...args: string[]): Launch => ({
    command: process.execPath,
    args: [commandPath('hsm-secrets'), ...args],
    env: { ...process.env, ...shippedEnvironment('hooks'), ...acting, HSM_SECRETS_SERVER_DIR: SERVER_DIR },
  });

  const addresses = { 'hook-address': info.hooks, 'api-address': info.api, 'metrics-address': info.metrics };
  processes.start('hooks', own('hooks', ...flagsOf({ ...addresses, 'agent-image': 'localhost/hsm-secrets:dev' })));
  await processes.until(
    'hooks',
    'the hooks',
    async () => (await exchange(new URL(`http://${info.metrics}/readyz`), {})).status === 200,
  );

  const command = metacontrollerPath();
  // Of a flag that is given twice, the last counts.
  const args = [
    ...shippedEngineFlags(),
    ...flagsOf({ 'metrics-address': await freeAddress(), 'health-probe-bind-address': await freeAddress() }),
  ];
  const env = { ...shippedEnvironment('engine'), ...acting };
  processes.start('engine', command ? { command, args, env, graceMs: 1000 } : own('dev', 'engine'));
}

/** An install's engine ends when it loses its Lease, which the hooks take after a restore. This one has no Lease. */
function restartEngineWithEtcd(processes: Processes): Job {
  let known = processes.pidOf('etcd');
  return new Job('following etcd', 1000, async () => {
    const pid = processes.pidOf('etcd') ?? known;
    if (pid !== known) processes.signal('engine', 'SIGKILL');
    known = pid;
  });
}

/** A new stack is ready when every token is a member. One that has run before may have been left in any state. */
async function isReady(
  kube: Kube,
  { nodes }: StackInfo,
  tokens: number,
  fresh: boolean,
  since: number,
): Promise<boolean> {
  const pool = await kube.get(HSM_POOLS, { ...DEV_DEVICE, name: poolName(DEV_DEVICE.name) }, HSMPool);
  const { phase, reportingPods = [], aggregatedDevices = [], recipients = [] } = pool?.status ?? {};
  const reported = reportingPods.filter(
    ({ lastReportTime, error }) => !error && Date.parse(lastReportTime) >= since - 1000,
  );
  if (phase !== 'Ready' || reported.length < nodes) return false;
  if (!fresh || tokens === 0) return aggregatedDevices.every(({ health }) => health !== 'Unreachable');
  const device = await kube.get(HSM_DEVICES, DEV_DEVICE, HSMDevice);
  const healthy = aggregatedDevices.filter(({ health, recipient }) => health === 'Healthy' && recipient);
  return readyOf(device?.status)?.status === 'True' && healthy.length === tokens && recipients.length > 0;
}

async function start(options: StackOptions, processes: Processes, runners: (PodRunner | Job)[]): Promise<void> {
  const { dir } = options;
  const since = Date.now();
  const real = metacontrollerPath();
  const before = existsSync(infoPath(dir)) ? readInfo(dir) : undefined;
  const apiServers = Math.max(options.apiServers ?? 1, before?.apiServers ?? 1);
  const info: StackInfo = {
    engine: real ? `Metacontroller (${real})` : 'the embedded engine, a stand-in for Metacontroller',
    nodes: Math.max(options.nodes, apiServers, before?.nodes ?? 0),
    apiServers,
    hooks: await freeAddress(),
    api: await freeAddress(),
    metrics: await freeAddress(),
  };
  writeFileSync(infoPath(dir), JSON.stringify(info));
  writeCommands(dir);

  tell({ step: 'Starting etcd and the API server' });
  const controlPlane = Array.from({ length: apiServers }, (_, at) => nodeName(at + 1));
  runners.push(runPlugins(dir, controlPlane, processes));
  const cluster = await startControlPlane(dir, processes, undefined, {}, controlPlane);
  tell({ step: `Installing the operator, on ${info.engine}` });
  await installKinds(dir);
  cluster.startControllers();
  await Promise.all([installOperator(dir), createNodes(dir, cluster.kube, info.nodes, apiServers)]);

  const fresh = !existsSync(join(dir, 'tokens'));
  mkdirSync(join(dir, 'tokens'), { recursive: true });
  const operator = startOperator(dir, info, cluster, processes);
  const makeTokens = async (): Promise<void> => {
    for (let at = 0; at < (fresh ? options.tokens : 0); at++) plug(dir, await newToken(dir), (at % info.nodes) + 1);
  };
  await Promise.all([operator, makeTokens(), createDevice(dir, cluster.kube, options.storage)]);
  runners.push(new PodRunner(dir, cluster, processes), restartEngineWithEtcd(processes));

  const plugged = Array.from({ length: info.nodes }, (_, at) => pluggedIn(dir, nodeName(at + 1))).flat();
  tell({ step: `Waiting for the agents; SoftHSM tokens: ${plugged.join(', ') || 'none'}` });
  await processes.until('engine', 'the pool', () => isReady(cluster.kube, info, plugged.length, fresh, since));
}

/** The process that owns a stack. Unless it is detached, it ends with the command that started it. */
export async function supervise(options: StackOptions): Promise<void> {
  process.umask(0o077);
  const processes = new Processes(options.dir);
  processes.note(SUPERVISOR, process.pid);
  const runners: (PodRunner | Job)[] = [];
  let ready = false;
  const abandoned = new Promise<void>((resolve) => {
    process.on('disconnect', () => (options.detach && ready ? undefined : resolve()));
  });
  const failed = start(options, processes, runners).then(
    () => {
      ready = true;
      tell({ ready });
      return new Promise<void>(() => undefined);
    },
    (error: unknown) => tell({ fault: (error instanceof Fault ? error : logFault(error, 'starting failed')).toJSON() }),
  );
  await Promise.race([terminated(), abandoned, failed]);
  processes.closed = true;
  await Promise.all(runners.map((runner) => runner.stop()));
  await processes.stopAll();
}
