import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { isFault } from '../api/fault.ts';
import { timestampOf } from '../api/kinds/kind.ts';
import { pathOf, PODS } from '../api/kube/resource.ts';
import { SERVER_LABEL } from '../api/wire/openbao-names.ts';
import { Watch } from '../platform/kube/watch.ts';
import { Job } from '../platform/jobs/job.ts';
import { writeWhole } from '../platform/whole-file.ts';
import { Claim, CLAIMS, provision } from './claims.ts';
import type { Cluster } from './control-plane.ts';
import { commandPath, hostPath, portsOf } from './layout.ts';
import { environmentOf, WholePod } from './pod-spec.ts';
import { newPodIp } from './ports.ts';
import type { Launch, Processes } from './processes.ts';
import { lastingIp, serverLaunch } from './server-pod.ts';

/** Nothing here renews a ServiceAccount's own token, so it must outlast the stack. */
export const LONG_TOKEN_SECONDS = 365 * 86_400;

const isAgent = ({ spec }: WholePod): boolean => spec.containers[0].command[0] === 'hsm-secrets';
const isServer = ({ metadata }: WholePod): boolean => SERVER_LABEL in metadata.labels;

/** An agent is named for its DaemonSet and node, so that the log and the pid file outlast any one Pod. */
function processName(pod: WholePod): string {
  const { namespace, name, ownerReferences } = pod.metadata;
  return isServer(pod)
    ? `${namespace}.${name}`
    : `${namespace}.${ownerReferences[0]?.name ?? name}.${pod.spec.nodeName}`;
}

/**
 * Stands in for the kubelets of simulated nodes. It runs each agent's Pod, and each OpenBaoServer's, as a process, with
 * the arguments, environment and volumes of its spec. It runs no probes. Other Pods stay Pending.
 */
export class PodRunner {
  readonly #dir: string;
  readonly #cluster: Cluster;
  readonly #processes: Processes;
  readonly #pods: Watch<WholePod>;
  readonly #claims: Watch<Claim>;
  readonly #loop: Job;
  /** By process name. */
  readonly #running = new Map<string, { pod: WholePod; renewAt: number; stopping?: Promise<void> }>();

  constructor(dir: string, cluster: Cluster, processes: Processes) {
    this.#dir = dir;
    this.#cluster = cluster;
    this.#processes = processes;
    this.#loop = new Job('running Pods', 1000, () => this.#step());
    const onChange = (): void => this.#loop.trigger();
    this.#pods = new Watch(cluster.kube, { resource: PODS, schema: WholePod, onChange });
    this.#claims = new Watch(cluster.kube, { resource: CLAIMS, schema: Claim, labelSelector: SERVER_LABEL, onChange });
  }

  async stop(): Promise<void> {
    this.#pods.stop();
    this.#claims.stop();
    await this.#loop.stop();
    await Promise.all([...this.#running.keys()].map((name) => this.#processes.stop(name)));
  }

  async #step(): Promise<void> {
    const pods = [...this.#pods.items.values()].filter(({ spec }) => spec.nodeName);
    for (const [name, running] of this.#running) {
      const current = pods.find(({ metadata }) => metadata.uid === running.pod.metadata.uid);
      if (current && !current.metadata.deletionTimestamp) {
        if (Date.now() > running.renewAt) running.renewAt = await this.#project(current);
        continue;
      }
      running.stopping ??= this.#processes.stop(name).then(() => {
        rmSync(this.#folderOf(running.pod), { recursive: true, force: true });
        this.#running.delete(name);
        return this.#loop.trigger();
      });
    }
    for (const pod of pods) {
      const running = this.#running.get(processName(pod));
      if (pod.metadata.deletionTimestamp) {
        if (running?.pod.metadata.uid !== pod.metadata.uid) await this.#finishDeleting(pod);
      } else if (!running && isAgent(pod)) {
        await this.#startAgent(pod);
      }
    }
    for (const claim of this.#claims.items.values())
      if (!claim.spec.volumeName) await provision(this.#cluster.kube, this.#dir, claim);
    // Last and side by side, so that one that lacks a volume or a program keeps no other Pod from starting.
    const waiting = pods.filter(
      (pod) => isServer(pod) && !pod.metadata.deletionTimestamp && !this.#running.has(processName(pod)),
    );
    for (const start of await Promise.allSettled(waiting.map((pod) => this.#startServer(pod))))
      if (start.status === 'rejected') throw start.reason;
  }

  async #finishDeleting({ metadata }: WholePod): Promise<void> {
    const options = { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } };
    await this.#cluster.kube.request('DELETE', pathOf(PODS, metadata), z.unknown(), options).catch((error: unknown) => {
      if (!isFault(error, 'NotFound', 'Conflict')) throw error;
    });
  }

  #folderOf({ metadata }: WholePod): string {
    return join(this.#dir, 'pods', metadata.uid);
  }

  #volumeFolder(pod: WholePod, name: string): string {
    const onHost = pod.spec.volumes.find((volume) => volume.name === name)?.hostPath?.path;
    const folder = onHost ? hostPath(this.#dir, pod.spec.nodeName, onHost) : join(this.#folderOf(pod), name);
    mkdirSync(folder, { recursive: true });
    return folder;
  }

  #token(
    { metadata: { namespace, name, uid }, spec }: WholePod,
    expirationSeconds: number,
    audience?: string,
  ): Promise<string> {
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid };
    const request = { boundObjectRef, expirationSeconds, audiences: audience ? [audience] : [] };
    return this.#cluster.kube.tokenFor({ namespace, name: spec.serviceAccountName }, request);
  }

  /** Writes the Pod's projected tokens, and resolves to when they are due again. */
  async #project(pod: WholePod): Promise<number> {
    let seconds = Infinity;
    for (const { name, projected } of pod.spec.volumes) {
      for (const wanted of projected?.sources.flatMap(({ serviceAccountToken }) => serviceAccountToken ?? []) ?? []) {
        const path = join(this.#volumeFolder(pod, name), wanted.path);
        writeWhole(path, await this.#token(pod, wanted.expirationSeconds, wanted.audience));
        seconds = Math.min(seconds, wanted.expirationSeconds);
      }
    }
    return Date.now() + seconds * 800;
  }

  async #run(pod: WholePod, ip: string, launch: Launch): Promise<void> {
    mkdirSync(this.#folderOf(pod), { recursive: true });
    const renewAt = await this.#project(pod);
    const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: timestampOf(new Date()) }];
    const status = { phase: 'Running', podIP: ip, podIPs: [{ ip }], conditions };
    await this.#cluster.kube.request('MERGE', `${pathOf(PODS, pod.metadata)}/status`, z.unknown(), { status });
    this.#running.set(processName(pod), { pod, renewAt });
    this.#processes.start(processName(pod), { ...launch, graceMs: pod.spec.terminationGracePeriodSeconds * 1000 });
  }

  async #startServer(pod: WholePod): Promise<void> {
    const ip = lastingIp(this.#dir, pod.metadata.namespace, pod.metadata.name);
    await this.#run(pod, ip, await serverLaunch(this.#cluster.kube, this.#dir, this.#folderOf(pod), pod));
  }

  async #startAgent(pod: WholePod): Promise<void> {
    const { spec } = pod;
    const [{ args, volumeMounts }] = spec.containers;
    const ip = newPodIp();

    // There are no mounts here, so a path in a flag or a variable is pointed at the folder that stands for its volume.
    const mounted = (argument: string): string => {
      const [, flag, path = ''] = /^(--[\w-]+=|)(\/.*)$/.exec(argument) ?? [];
      const mount = volumeMounts.find(({ mountPath }) => `${path}/`.startsWith(`${mountPath}/`));
      return mount ? `${flag}${this.#volumeFolder(pod, mount.name)}${path.slice(mount.mountPath.length)}` : argument;
    };

    const account = this.#cluster.actingAs(this.#folderOf(pod), await this.#token(pod, LONG_TOKEN_SECONDS));
    await this.#run(pod, ip, {
      command: process.execPath,
      args: [commandPath('hsm-secrets'), ...args.map(mounted)],
      // What a vendor's module finds in its image is taken from the stack's own environment.
      env: {
        ...process.env,
        ...Object.fromEntries(Object.entries(environmentOf(pod, ip)).map(([name, value]) => [name, mounted(value)])),
        ...account,
        SOFTHSM2_CONF: portsOf(this.#dir, spec.nodeName),
      },
    });
  }
}
