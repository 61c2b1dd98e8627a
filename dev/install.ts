import { execFile, type ExecFileException } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as z from 'zod';
import { Fault } from '../api/fault.ts';
import { CONTROL_PLANE_LABEL } from '../api/kinds/cluster-encryption.ts';
import { CONFIG_MAPS, HSM_DEVICES, NODES, pathOf, SECRETS } from '../api/kube/resource.ts';
import { FENCES } from '../api/names.ts';
import type { Place } from '../api/roster.ts';
import { age } from '../platform/envelope.ts';
import type { Kube } from '../platform/kube/client.ts';
import { packagePath } from '../platform/package.ts';
import { writeWhole } from '../platform/whole-file.ts';
import { DEV_DEVICE, kubeconfigPath, nodeName, portsOf } from './layout.ts';
import { programPath, softHsmModule } from './programs.ts';
import { DEV_PIN } from './softhsm.ts';

const PIN_SECRET = { name: 'hsm-pin', key: 'pin' };

async function kubectl(dir: string, args: string[], input = ''): Promise<void> {
  const own = [`--kubeconfig=${kubeconfigPath(dir)}`, `--cache-dir=${join(dir, 'kubectl-cache')}`];
  const running = promisify(execFile)(programPath('kubectl'), [...own, ...args]);
  running.child.stdin?.on('error', () => undefined).end(input);
  await running.catch(({ stderr }: ExecFileException) => {
    throw new Fault('KubernetesFailed', `kubectl ${args[0]} failed: ${stderr}`);
  });
}

const APPLY = ['apply', '--server-side', '--force-conflicts', '--validate=false', '--filename=-'];
const apply = (dir: string, documents: string[]): Promise<void> => kubectl(dir, APPLY, documents.join('\n---\n'));

/** The manifests of a shipped folder, the namespace first. */
function shipped(folder: string, only = /\.yaml$/): string[] {
  const files = readdirSync(packagePath(folder)).filter((file) => only.test(file) && file !== 'kustomization.yaml');
  const ordered = files.toSorted((a, b) => Number(b === 'namespace.yaml') - Number(a === 'namespace.yaml'));
  return ordered.map((file) => readFileSync(packagePath(folder, file), 'utf8'));
}

/** The garbage collector looks for new kinds only twice a minute, so these go in before it starts. */
export async function installKinds(dir: string): Promise<void> {
  await apply(dir, [...shipped('config/crd'), ...shipped('config/default', /^engine-crds/)]);
  await kubectl(dir, ['wait', 'customresourcedefinitions', '--all', '--for=condition=Established']);
}

/** Applies the rest as it is shipped. The Deployment is left out, since its containers run as processes here. */
export function installOperator(dir: string): Promise<void> {
  return apply(dir, [...shipped('config/base', /^(?!deployment)/), ...shipped('config/default', /^engine-rbac/)]);
}

export const shippedEngineFlags = (): string[] =>
  shipped('config/default', /^engine\.yaml/)
    .join()
    .match(/(?<=^ +- )--(?!leader|engine).*$/gm) ?? [];

/** The variables of a container that have a fixed value. */
export function shippedEnvironment(of: 'hooks' | 'engine'): Record<string, string> {
  const [manifest = ''] =
    of === 'hooks' ? shipped('config/base', /^deployment/) : shipped('config/default', /^engine\.yaml/);
  return Object.fromEntries(
    [...manifest.matchAll(/\{ name: (\w+), value: '?(.*?)'? \}$/gm)].map(([, name, value]) => [name, value]),
  );
}

export async function createNodes(dir: string, kube: Kube, count: number, apiServers = 1): Promise<void> {
  const room = { cpu: '8', memory: '16Gi', pods: '110' };
  const status = { capacity: room, allocatable: room, conditions: [{ type: 'Ready', status: 'True' }] };
  for (let number = 1; number <= count; number++) {
    const name = nodeName(number);
    mkdirSync(portsOf(dir, name), { recursive: true });
    const labels = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' };
    await kube.create(NODES, { metadata: { name, labels } });
    if (number <= apiServers)
      await kube.patch(NODES, { name }, { metadata: { labels: { [CONTROL_PLANE_LABEL]: '' } } });
    await kube.request('MERGE', `${pathOf(NODES, { name })}/status`, z.unknown(), { status });
  }
}

async function recoveryRecipient(dir: string): Promise<string> {
  const [{ generateIdentity, identityToRecipient }, file] = [await age(), join(dir, 'recovery.txt')];
  if (!existsSync(file)) writeWhole(file, `${await generateIdentity()}\n`);
  return identityToRecipient(readFileSync(file, 'utf8').trim());
}

/** What a user has changed in an earlier run stays. */
export async function createDevice(dir: string, kube: Kube, storage: Place | undefined): Promise<void> {
  const metadata = { namespace: DEV_DEVICE.namespace, name: PIN_SECRET.name };
  await kube.create(SECRETS, { metadata, stringData: { [PIN_SECRET.key]: DEV_PIN } });
  await kube.create(CONFIG_MAPS, {
    metadata: { namespace: DEV_DEVICE.namespace, name: FENCES },
    data: { addresses: '127.0.0.0/8 ::1', allowHttp: 'true' },
  });
  const spec = {
    deviceType: 'SoftHSM',
    discovery: { slots: true },
    pkcs11: { libraryPath: softHsmModule(), pinSecret: PIN_SECRET },
    ...(storage === 'node' && { storage, recoveryRecipients: [await recoveryRecipient(dir)] }),
  };
  await kube.create(HSM_DEVICES, { metadata: DEV_DEVICE, spec });
}
