import { Name } from '../api/kinds/kind.ts';
import type { Manifest, Secret } from '../api/kube/object.ts';
import { HSM_SECRETS } from '../api/kube/resource.ts';
import type { ObjectName } from '../api/names.ts';
import { deviceRefOf } from '../hooks/entry/devices.ts';
import { steeringOf } from './carried.ts';
import { emit, print } from './output.ts';
import type { Globals } from './plugin.ts';

/** Where a path's Secret would be: `shop/db` is `db` in namespace `shop`, which may read it without a grant. */
export function placeOf(path: string): Partial<ObjectName> & { name: string } {
  const [first = '', ...rest] = path.split('/');
  const namespace =
    rest.length > 0 && /^[a-z0-9-]{1,63}$/.test(first) && Name.safeParse(first).success ? first : undefined;
  const name = (namespace ? rest.join('-') : path)
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, '-')
    .slice(0, 253)
    .replaceAll(/^-|-$/g, '');
  return { name: name || 'secret', namespace };
}

/** `secret` is the one that the HSMSecret stands for. */
export function hsmSecretFor(path: string, { device }: Globals, at = placeOf(path), secret?: Secret): Manifest {
  const spec = {
    hsmPath: path,
    secretType: secret?.type === 'Opaque' ? undefined : secret?.type,
    target: secret?.immutable ? { immutable: true } : undefined,
    deviceRef: deviceRefOf(device, '--device'),
  };
  const { apiVersion, kind } = HSM_SECRETS;
  const metadata = { name: at.name, namespace: at.namespace, ...steeringOf(secret?.metadata ?? {}) };
  return { apiVersion, kind, metadata, spec };
}

/** Manifests are YAML unless JSON is asked for. */
export async function printManifests(globals: Globals, manifests: object[]): Promise<void> {
  const output = globals.output === 'json' ? 'json' : 'yaml';
  for (const [at, manifest] of manifests.entries()) {
    if (at > 0 && output === 'yaml') await emit('---\n');
    await print({ ...globals, output }, manifest, '');
  }
}
