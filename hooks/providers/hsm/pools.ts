import { EventEmitter } from 'node:events';
import { Fault } from '../../../api/fault.ts';
import { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { HSMPool } from '../../../api/kinds/hsm-pool.ts';
import { DaemonSet, Pod } from '../../../api/kube/object.ts';
import { DAEMON_SETS, HSM_DEVICES, HSM_POOLS, PODS, selectorOf } from '../../../api/kube/resource.ts';
import {
  ANNOTATION,
  appLabels,
  daemonSetName,
  DEVICE_LABEL,
  keyOf,
  type ObjectName,
  poolName,
} from '../../../api/names.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import type { Changed } from '../../../platform/pool/link.ts';
import type { Informer, Informers } from '../../runtime/informers.ts';
import { chooseDevice, type DeviceRef } from './access.ts';
import { holdOf } from './lineage.ts';
import { PoolClient } from './pool-client.ts';

const lineageFingerprint = (pool: HSMPool | undefined): string =>
  `${pool?.status?.followedPool} ${pool?.metadata.annotations[ANNOTATION.lineage]}`;

/** Every HSMDevice, with its agents' Pods and a client of its pool. All of it is rebuilt from watches and streams. */
export class Pools extends EventEmitter<{ change: [Changed] }> {
  readonly devices: Informer<HSMDevice>;
  /** The namespaces in which an HSMDevice may start privileged Pods. */
  readonly namespaces: string[];
  readonly #objects: Informer<HSMPool>;
  readonly #pods: Informer<Pod>[];
  readonly #daemonSets: Informer<DaemonSet>[];
  readonly #clients = new Map<string, PoolClient>();
  readonly #kube: Kube;
  readonly #account: ObjectName;

  constructor(kube: Kube, informers: Informers, account: ObjectName, namespaces: string[]) {
    super();
    this.#kube = kube;
    this.#account = account;
    this.namespaces = namespaces;
    // Relating Pods through Metacontroller would have it cache every Pod in the cluster.
    const agents = { labelSelector: selectorOf(appLabels('discovery')) };
    this.devices = informers.get({ resource: HSM_DEVICES, schema: HSMDevice });
    this.#objects = informers.get({ resource: HSM_POOLS, schema: HSMPool });
    this.#objects.subscribe((_key, current, previous) => {
      if (lineageFingerprint(current) !== lineageFingerprint(previous)) this.emit('change', 'everything');
    });
    this.#pods = namespaces.map((namespace) => informers.get({ resource: PODS, schema: Pod, namespace, ...agents }));
    this.#daemonSets = namespaces.map((namespace) =>
      informers.get({ resource: DAEMON_SETS, schema: DaemonSet, namespace, ...agents }),
    );
    for (const informer of [this.devices, ...this.#pods, ...this.#daemonSets])
      informer.subscribe(() => this.#refresh());
  }

  async ready(): Promise<void> {
    await Promise.all([this.devices, this.#objects, ...this.#pods, ...this.#daemonSets].map(({ synced }) => synced));
    await Promise.all([...this.#clients.values()].map((client) => client.settled()));
  }

  stop(): void {
    for (const client of this.#clients.values()) client.follow([]);
  }

  get active(): HSMDevice[] {
    return [...this.devices.items.values()].filter(
      ({ metadata }) => this.namespaces.includes(metadata.namespace) && !metadata.deletionTimestamp,
    );
  }

  clientOf(device: ObjectName): PoolClient | undefined {
    return this.#clients.get(keyOf(device));
  }

  choose(ref: DeviceRef | undefined): { device: HSMDevice; client: PoolClient } {
    const device = chooseDevice(this.active, ref);
    const client = this.clientOf(device.metadata);
    if (!client) throw new Fault('Internal', 'an HSMDevice has no client');
    return { device, client };
  }

  /** As `choose`, but it gives nothing instead of a fault. */
  find(ref: DeviceRef | undefined): ReturnType<Pools['choose']> | undefined {
    try {
      return this.choose(ref);
    } catch {
      return undefined;
    }
  }

  objectOf({ metadata: { namespace, name } }: HSMDevice): HSMPool | undefined {
    return this.#objects.items.get(keyOf({ namespace, name: poolName(name) }));
  }

  /** Why nothing is delivered from the device's tokens, if they have taken the place of another pool. */
  holdOf(device: HSMDevice): Fault | undefined {
    const view = this.clientOf(device.metadata)?.state.view;
    return view && holdOf(device.metadata, this.objectOf(device), view);
  }

  podsOf({ namespace, name }: ObjectName): Pod[] {
    return this.#pods
      .flatMap(({ items }) => [...items.values()])
      .filter(({ metadata }) => metadata.namespace === namespace && metadata.labels[DEVICE_LABEL] === name)
      .toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name));
  }

  daemonSetOf({ namespace, name }: ObjectName): DaemonSet | undefined {
    return this.#daemonSets.flatMap(({ items }) => items.get(keyOf({ namespace, name: daemonSetName(name) })) ?? [])[0];
  }

  #refresh(): void {
    const active = new Map(this.active.map(({ metadata }) => [keyOf(metadata), metadata]));
    const dropped = [...this.#clients].filter(([key]) => !active.has(key));
    for (const [key] of dropped) this.#clients.delete(key);
    for (const [key, device] of active) {
      if (this.#clients.has(key)) continue;
      this.#clients.set(
        key,
        new PoolClient(this.#kube, this.#account, device, (changed) => this.emit('change', changed)),
      );
    }
    for (const [, client] of dropped) client.follow([]);
    for (const device of active.values()) this.clientOf(device)?.follow(this.podsOf(device));
    this.emit('change', 'everything');
  }
}
