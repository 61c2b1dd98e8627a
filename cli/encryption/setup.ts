import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { isOpenSc } from '../../agent/entry/usb.ts';
import { Fault, isFault, parse } from '../../api/fault.ts';
import { HSMDevice, Pkcs11 } from '../../api/kinds/hsm-device.ts';
import { CLUSTER_ENCRYPTIONS, DAEMON_SETS, HSM_DEVICES, PODS } from '../../api/kube/resource.ts';
import { appLabels, daemonSetName, DEFAULT_PIN_FILE, keyOf, type ObjectName } from '../../api/names.ts';
import { chooseDevice, deviceRefOf } from '../../hooks/entry/devices.ts';
import { Kube } from '../../platform/kube/client.ts';
import { emit, print } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { findOperator } from '../backend/tunnel.ts';
import { isInside } from './node-paths.ts';
import { fetchPullCredential } from './pull-credential.ts';
import { type SetupPlan, stepsOf, textOf } from './steps.ts';

export interface SetupOptions {
  dir: string;
  nodePinFile?: string;
  image?: string;
  systemd: boolean;
}

type Found = Pick<SetupPlan, 'spec' | 'device' | 'image' | 'encrypted'> & { pullSecrets: ObjectName[] };

const Pod = z.object({
  spec: z.object({
    containers: z.array(z.object({ image: z.string() })),
    imagePullSecrets: z.array(z.object({ name: z.string() })).default([]),
  }),
});
const Agents = z.object({ spec: z.object({ template: Pod }) });

async function inCluster(globals: Globals): Promise<Found> {
  const kube = new Kube(globals);
  const ref = deviceRefOf(globals.device, '--device');
  // An HSMDevice elsewhere is never taken unasked: it would choose what runs on the control plane.
  const namespace = ref?.namespace ?? globals.namespace ?? (await findOperator(kube));
  const devices = await kube.list(HSM_DEVICES, HSMDevice, { namespace });
  const { metadata, spec } = chooseDevice(devices, ref && { name: ref.name, namespace });
  const agents = await kube.get(DAEMON_SETS, { ...metadata, name: daemonSetName(metadata.name) }, Agents);
  if (!agents)
    throw new Fault('NoAgent', `HSMDevice ${keyOf(metadata)} has no agents; see its Ready, or choose with --device`);
  const encrypted = (await kube.list(CLUSTER_ENCRYPTIONS, z.unknown())).length > 0;
  const { template } = agents.spec;
  // A Pod also gets pull Secrets from its ServiceAccount, and from admission.
  const labelSelector = Object.entries(appLabels('discovery', metadata.name))
    .map((label) => label.join('='))
    .join();
  const pods = [template, ...(await kube.list(PODS, Pod, { namespace, labelSelector }))];
  const names = new Set(pods.flatMap((pod) => pod.spec.imagePullSecrets.map(({ name }) => name)));
  const pullSecrets = [...names].map((name) => ({ namespace, name }));
  return { spec, device: metadata, image: template.spec.containers[0]?.image, encrypted, pullSecrets };
}

const withoutCluster = (libraryPath: string, tokenLabel: string | undefined): Found => ({
  spec: {
    deviceType: 'Generic',
    discovery: { slots: !isOpenSc(libraryPath) },
    pkcs11: { libraryPath, tokenLabel },
  },
  device: undefined,
  image: undefined,
  encrypted: false,
  pullSecrets: [],
});

async function needsCredential(globals: Globals, { pullSecrets }: Found, image: string | undefined): Promise<boolean> {
  if (!image || pullSecrets.length === 0) return false;
  try {
    return (await fetchPullCredential(new Kube(globals), pullSecrets, image)) !== undefined;
  } catch (error) {
    // Someone who may not read the Secrets still gets the steps.
    if (isFault(error, 'Forbidden')) return true;
    throw error;
  }
}

export async function printPullCredential(chosen: string | undefined, globals: Globals): Promise<void> {
  const { pullSecrets, image: agentImage = '' } = await inCluster(globals);
  const image = chosen ?? agentImage;
  const config = await fetchPullCredential(new Kube(globals), pullSecrets, image);
  if (!config) {
    const fix = "if the image is private, write its credential into the kubelet's config.json yourself";
    throw new Fault('NotFound', `no pull Secret of the agents has a credential for ${image}; ${fix}`);
  }
  await emit(`${JSON.stringify(config, undefined, 2)}\n`);
}

/** Prints what a control-plane node needs. It changes nothing. */
export async function setup(
  distribution: SetupPlan['distribution'],
  options: SetupOptions,
  globals: Globals,
): Promise<void> {
  const { dir } = options;
  if (!/^[\w./-]+$/.test(dir))
    throw new Fault('InvalidInput', '--dir becomes part of a URL, so it takes only letters, digits and . _ - /');
  const found = globals.module ? withoutCluster(globals.module, globals.token) : await inCluster(globals);
  const pinFile = resolve(options.nodePinFile ?? found.spec.pkcs11?.nodePinFile ?? DEFAULT_PIN_FILE);
  parse(Pkcs11.shape.nodePinFile, pinFile, `--node-pin-file needs a folder of its own, as in ${DEFAULT_PIN_FILE}`);
  if (isInside(pinFile, dir) || isInside(dir, dirname(pinFile)))
    throw new Fault('InvalidInput', `the API server mounts ${dir}, so keep ${pinFile} in a folder apart from it`);

  // k3s starts its kubelet only once its API server is ready.
  const asUnit = options.systemd || distribution === 'k3s';
  const image = asUnit ? undefined : (options.image ?? found.image);
  if (!asUnit && !image) throw new Fault('InvalidInput', 'with no cluster to ask, give --image, or --systemd');
  const privateImage = await needsCredential(globals, found, image);
  const steps = stepsOf({ ...found, distribution, dir, pinFile, image, privateImage });
  await print(globals, { steps }, textOf(steps));
}
