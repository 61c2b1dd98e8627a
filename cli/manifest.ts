import { Name } from '../api/kinds/kind.ts';
import type { Manifest } from '../api/kube/object.ts';
import { HSM_SECRETS } from '../api/kube/resource.ts';
import type { ObjectName } from '../api/names.ts';
import { deviceRefOf } from '../hooks/entry/devices.ts';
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

export function hsmSecretFor(path: string, { device }: Globals, at = placeOf(path), type = 'Opaque'): Manifest {
  const spec = {
    hsmPath: path,
    secretType: type === 'Opaque' ? undefined : type,
    deviceRef: deviceRefOf(device, '--device'),
  };
  const { apiVersion, kind } = HSM_SECRETS;
  return { apiVersion, kind, metadata: { name: at.name, namespace: at.namespace }, spec };
}

/** Manifests are YAML unless JSON is asked for. */
export async function printManifests(globals: Globals, manifests: object[]): Promise<void> {
  const output = globals.output === 'json' ? 'json' : 'yaml';
  for (const [at, manifest] of manifests.entries()) {
    if (at > 0 && output === 'yaml') await emit('---\n');
    await print({ ...globals, output }, manifest, '');
  }
}
