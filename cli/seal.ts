import { scopesOf, sealValue } from '../agent/entry/envelopes.ts';
import { Fault, isFault, parse } from '../api/fault.ts';
import { HSMDevice } from '../api/kinds/hsm-device.ts';
import { HSMPool } from '../api/kinds/hsm-pool.ts';
import { HSM_DEVICES, HSM_POOLS, HSM_SECRETS } from '../api/kube/resource.ts';
import { poolName } from '../api/names.ts';
import { chooseDevice, deviceRefOf } from '../hooks/entry/devices.ts';
import { Kube } from '../platform/kube/client.ts';
import { withPool } from './backend/with-pool.ts';
import { forTarget, steeringOf, unlessEmpty } from './carried.ts';
import { entriesOfManifest, readManifests, SecretManifest } from './input/document.ts';
import { checkRecipients } from './input/recipients.ts';
import { dataOf } from './input/values.ts';
import { printManifests } from './manifest.ts';
import type { Globals } from './plugin.ts';

/** An object must fit in etcd, and `kubectl apply` keeps a copy of it in an annotation of at most 256 KiB. */
export const SEALED_BYTES = 240 * 1024;

interface Sealing {
  filename: string;
  recipient?: string[];
  scope: keyof ReturnType<typeof scopesOf>;
}

/** `-n` is the operator's namespace if an HSMDevice is there. Otherwise it is the Secret's, as it is for kubectl. */
async function fetchPool(globals: Globals): Promise<{ recipients: string[]; namespace: string | undefined }> {
  if (globals.module)
    throw new Fault('InvalidInput', "seal uses no token; drop --module, or give the pool's key with --recipient");
  const kube = new Kube(globals);
  const devicesIn = (namespace?: string): Promise<HSMDevice[] | undefined> =>
    kube.list(HSM_DEVICES, HSMDevice, namespace ? { namespace } : {}).catch((error: unknown) => {
      if (isFault(error, 'Forbidden')) return undefined;
      throw error;
    });
  const here = globals.namespace ? await devicesIn(globals.namespace) : undefined;
  const [devices, namespace] = here?.length ? [here] : [await devicesIn(), globals.namespace];
  const device = devices && chooseDevice(devices, deviceRefOf(globals.device, '--device')).metadata;
  // A member of a team may not read HSMDevices, and asks the operator.
  const { recipients = [] } = device
    ? ((await kube.get(HSM_POOLS, { ...device, name: poolName(device.name) }, HSMPool))?.status ?? {})
    : await withPool({ ...globals, namespace: undefined }, (pool) => pool.tokens());
  if (recipients.length > 0) return { recipients, namespace };
  throw new Fault('NoToken', 'the pool has published no recipient; it needs a token that can do ECDH');
}

async function sealed(
  secret: SecretManifest,
  recipients: string[],
  { scope }: Sealing,
  { device, namespace: given }: Globals,
): Promise<object> {
  const [{ name }, namespace] = [secret.metadata, secret.metadata.namespace || given];
  if (!namespace && scope !== 'cluster')
    throw new Fault(
      'InvalidInput',
      `Secret ${name} has no namespace, which a sealed value is bound to; add one, give -n, or use --scope cluster`,
    );
  const values = new Map<string, string>();
  for (const [key, value] of Object.entries(dataOf(entriesOfManifest(secret)))) {
    values.set(
      key,
      await sealValue(Buffer.from(value, 'base64'), recipients, scopesOf({ namespace: namespace ?? '', name })[scope]),
    );
  }
  if ([...values.values()].join().length > SEALED_BYTES)
    throw new Fault(
      'InvalidInput',
      `Secret ${name} is too large to seal: the result would be over ${SEALED_BYTES} bytes`,
    );
  const spec = {
    deviceRef: deviceRefOf(device, '--device'),
    secretType: (secret.type !== 'Opaque' && secret.type) || undefined,
    target: unlessEmpty({ ...forTarget(secret.metadata), immutable: secret.immutable || undefined }),
    sources: [{ sealed: Object.fromEntries(values) }],
  };
  const metadata = { name, namespace, ...steeringOf(secret.metadata) };
  return { apiVersion: HSM_SECRETS.apiVersion, kind: HSM_SECRETS.kind, metadata, spec };
}

export async function sealManifests(globals: Globals, options: Sealing): Promise<void> {
  const secrets = (await readManifests(options.filename)).map((manifest) =>
    parse(SecretManifest, manifest, 'the Secret'),
  );
  const { recipients, namespace } = options.recipient
    ? { recipients: checkRecipients(options.recipient), namespace: globals.namespace }
    : await fetchPool(globals);
  await printManifests(
    globals,
    await Promise.all(secrets.map((secret) => sealed(secret, recipients, options, { ...globals, namespace }))),
  );
}
