import { setTimeout as delay } from 'node:timers/promises';
import * as z from 'zod';
import { Fault, Reason } from '../../api/fault.ts';
import { KINDS } from '../../api/kinds/crd.ts';
import { HSMDevice } from '../../api/kinds/hsm-device.ts';
import { type AggregatedDevice, HSMPool } from '../../api/kinds/hsm-pool.ts';
import { HSMSecret } from '../../api/kinds/hsm-secret.ts';
import { type CommonStatus, isNew, readyOf } from '../../api/kinds/kind.ts';
import { KubeObject, type Stored } from '../../api/kube/object.ts';
import { COMPOSITE_CONTROLLERS, CRDS, HSM_DEVICES, HSM_POOLS, HSM_SECRETS, LEASES } from '../../api/kube/resource.ts';
import { daemonSetName, ENGINE_LEASE, GROUP, keyOf, poolName } from '../../api/names.ts';
import { partOf } from '../../api/parts.ts';
import { REST_PREFIX } from '../../api/wire/rest.ts';
import { exchange, networkCause } from '../../platform/http/client.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { counted } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { reach } from '../backend/connection.ts';
import { checkEncryption, checkRecoveryKey } from './encryption.ts';
import { checkMonitoring } from './monitoring.ts';

const Lease = z.object({ spec: z.object({ renewTime: z.string() }) });
/** Several times the Lease's own duration, since this machine's clock may differ from the cluster's. */
const STALE_LEASE_MS = 120_000;

type Parent = Stored & { status?: CommonStatus };
const isUnseen = ({ metadata, status }: Parent): boolean =>
  isNew(status) || status?.observedGeneration !== metadata.generation;

/** An object's own account of what is wrong with it. */
function faultOf(kind: string, parent: Parent): Fault {
  const { reason, message } = readyOf(parent.status) ?? {};
  return new Fault(
    Reason.safeParse(reason).data ?? 'ServerUnreachable',
    `${kind} ${keyOf(parent.metadata)}: ${message ?? 'it has no status yet'}`,
  );
}

/** Each check resolves to what it found, or fails with the fix. Later ones use what earlier ones read. */
export function checksOf(kube: Kube, globals: Globals): Record<string, () => Promise<string>> {
  let namespace = '';
  let controller: unknown;
  let devices: HSMDevice[] = [];
  let secrets: HSMSecret[] = [];
  let tokens: AggregatedDevice[] = [];
  const isMeant = ({ metadata }: HSMDevice): boolean =>
    !globals.device || [metadata.name, keyOf(metadata)].includes(globals.device);
  const isAboutPin = (reason = ''): boolean => reason.startsWith('Pin');
  const hasPinFault = ({ status }: HSMDevice): boolean => isAboutPin(readyOf(status)?.reason);
  const tokenFault = ({ serialNumber, nodeName, health, message }: AggregatedDevice): Fault =>
    new Fault(
      Reason.safeParse(health).data ?? 'TokenFailed',
      `token ${serialNumber}${nodeName && ` on ${nodeName}`} is ${health}: ${message ?? 'see `kubectl hsm pool`'}`,
    );

  return {
    async CRDs() {
      const absent = new Set<string>();
      for (const { resource } of KINDS) {
        const [group] = resource.apiVersion.split('/');
        const crd = await kube.get(CRDS, { name: `${resource.plural}.${group}` }, KubeObject);
        if (!crd && partOf(resource)) {
          absent.add(resource.kind);
          continue;
        }
        if (!crd)
          throw new Fault(
            'NotFound',
            `the CRD of ${resource.kind} is missing; install the operator: see docs/install.md`,
          );
        if (!JSON.stringify(crd['spec']).includes('The generation that this status describes')) {
          const cause =
            group === GROUP ? "upstream's; run `kubectl hsm migrate`" : `the ${group} operator's; stop that`;
          throw new Fault('Conflict', `the CRD of ${resource.kind} is ${cause}, then install this operator`);
        }
      }
      const without = absent.size > 0 ? `, without ${[...absent].join(', ')}` : '';
      return `${counted(KINDS.length - absent.size, 'kind')} installed${without}`;
    },

    async Metacontroller() {
      if (await kube.get(CRDS, { name: `${COMPOSITE_CONTROLLERS.plural}.metacontroller.k8s.io` }, z.unknown()))
        return 'its CRDs are installed';
      throw new Fault('NotFound', 'Metacontroller is not installed; use the default install, which has its own');
    },

    async hooks() {
      const { tunnel, namespace: found } = await reach(kube, globals);
      namespace = found;
      await exchange(new URL(`${tunnel.url}${REST_PREFIX}/health`), {
        ca: tunnel.ca,
        signal: AbortSignal.timeout(10_000),
      }).catch((error: unknown) => {
        throw (
          tunnel.refusal ??
          new Fault(
            'ServerUnreachable',
            `${tunnel.name} does not answer (${networkCause(error)}); see \`kubectl -n ${namespace} logs deployment/hsm-secrets\``,
          )
        );
      });
      controller = await kube.get(COMPOSITE_CONTROLLERS, { name: 'hsm-secrets-hsmsecret' }, z.unknown());
      if (controller) return `${tunnel.name} answers`;
      throw new Fault(
        'NotFound',
        `the controllers are not registered; \`kubectl -n ${namespace} logs deployment/hsm-secrets\` says why`,
      );
    },

    async engine() {
      const fix = `see its log (\`kubectl -n ${namespace} logs deployment/hsm-secrets -c metacontroller\`), and the SyncError Events`;
      const lease = await kube.get(LEASES, { namespace, name: ENGINE_LEASE }, Lease);
      const shared = JSON.stringify(controller).includes('"shared"');
      if (lease && !shared && Date.now() - Date.parse(lease.spec.renewTime) > STALE_LEASE_MS)
        throw new Fault('ServerUnreachable', `no Metacontroller is leading; ${fix}`);
      // An object that has just been applied gets a moment.
      for (let attempt = 0; ; attempt++) {
        [devices, secrets] = [await kube.list(HSM_DEVICES, HSMDevice), await kube.list(HSM_SECRETS, HSMSecret)];
        const unseen = [...devices, ...secrets].find(
          (parent) => isUnseen(parent) && !parent.metadata.deletionTimestamp,
        );
        if (!unseen) return 'Metacontroller has handled every object';
        if (attempt === 3)
          throw new Fault('ServerUnreachable', `Metacontroller has not handled ${keyOf(unseen.metadata)}; ${fix}`);
        await delay(1000);
      }
    },

    async agents() {
      devices = devices.filter(isMeant);
      if (devices.length === 0)
        throw new Fault(
          'DeviceNotFound',
          `there is no HSMDevice; create one in namespace ${namespace}: see docs/hardware.md`,
        );
      let running = 0;
      for (const device of devices) {
        const { name, namespace: own } = device.metadata;
        const { status } = (await kube.get(HSM_POOLS, { namespace: own, name: poolName(name) }, HSMPool)) ?? {};
        if (!status || readyOf(status)?.reason !== readyOf(device.status)?.reason) throw faultOf('HSMDevice', device);
        const look = `see \`kubectl -n ${own} describe daemonset ${daemonSetName(name)}\`, and its Pods`;
        if (status.expectedPods === 0)
          throw new Fault(
            'NoAgent',
            `no node can run an agent of HSMDevice ${keyOf(device.metadata)}; check its nodeSelector and the nodes' taints`,
          );
        const broken = status.reportingPods?.find(({ fresh, error }) => !fresh || error);
        if (broken)
          throw new Fault(
            'AgentUnreachable',
            `the agent on node ${broken.nodeName}: ${broken.error ?? `it is ${broken.discoveryStatus}`}; ${look}`,
          );
        if (status.phase !== 'Ready')
          throw new Fault('NoAgent', `agents of HSMDevice ${keyOf(device.metadata)} are missing; ${look}`);
        running += status.expectedPods;
        tokens = [...tokens, ...(status.aggregatedDevices ?? [])];
        const [away] = tokens.some(({ available }) => !available) ? [] : (status.mirroring?.missing ?? []);
        if (away)
          tokens.push({
            serialNumber: away,
            nodeName: '',
            devicePath: '',
            lastSeen: '',
            available: false,
            health: 'Missing',
            message: `plug it in, or run \`kubectl hsm pool forget ${away}\``,
          });
      }
      return `${counted(running, 'agent')} running`;
    },

    async tokens() {
      const broken = tokens.find(
        ({ health, message }) => !isAboutPin(health) && (message !== undefined || health === 'Unreachable'),
      );
      if (broken) throw tokenFault(broken);
      const idle = devices.find((device) => readyOf(device.status)?.status !== 'True' && !hasPinFault(device));
      if (idle && !tokens.some(({ health }) => isAboutPin(health))) throw faultOf('HSMDevice', idle);
      return `${counted(tokens.length, 'token')} found`;
    },

    async PIN() {
      const closed = tokens.find(({ health }) => isAboutPin(health));
      if (closed) throw tokenFault(closed);
      const atRisk = devices.find(hasPinFault);
      if (atRisk) throw faultOf('HSMDevice', atRisk);
      const unproven = tokens.find(({ pin, health }) => pin === 'Untried' && health !== 'Foreign');
      if (unproven)
        throw new Fault(
          'PinRefused',
          `the PIN Secret has changed since token ${unproven.serialNumber} was opened, and will fail at its next login; put the PIN back, or use rotate-pin`,
        );
      return 'every token has accepted it';
    },

    async access() {
      const [first] = devices;
      const { count } = await withPool({ ...globals, device: first && keyOf(first.metadata) }, (pool) => pool.list());
      return `you can list ${counted(count, 'secret')}`;
    },

    async HSMSecrets() {
      const failing = secrets.find(({ status }) => readyOf(status)?.status === 'False');
      if (failing) throw faultOf('HSMSecret', failing);
      return `${secrets.length} found, and none failing`;
    },

    encryption: () => checkEncryption(kube),
    monitoring: () => checkMonitoring(kube, namespace),
    recovery: () => checkRecoveryKey(kube, devices),
  };
}
