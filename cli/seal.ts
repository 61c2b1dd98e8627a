import { scopesOf, sealValue } from '../agent/entry/envelopes.ts';
import { Fault, parse } from '../api/fault.ts';
import { HSMDevice } from '../api/kinds/hsm-device.ts';
import { HSMPool } from '../api/kinds/hsm-pool.ts';
import { HSM_DEVICES, HSM_POOLS, HSM_SECRETS } from '../api/kube/resource.ts';
import { isAmong, TRACKING } from '../api/kube/tracking.ts';
import { GROUP, keyOf, poolName } from '../api/names.ts';
import { chooseDevice, deviceRefOf } from '../hooks/entry/devices.ts';
import { Kube } from '../platform/kube/client.ts';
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

async function publishedRecipients(globals: Globals): Promise<string[]> {
  if (globals.module)
    throw new Fault('InvalidInput', "seal uses no token; drop --module, or give the pool's key with --recipient");
  const kube = new Kube(globals);
  const devices = await kube.list(HSM_DEVICES, HSMDevice, globals.namespace ? { namespace: globals.namespace } : {});
  const { namespace, name } = chooseDevice(devices, deviceRefOf(globals.device, '--device')).metadata;
  const recipients =
    (await kube.get(HSM_POOLS, { namespace, name: poolName(name) }, HSMPool))?.status?.recipients ?? [];
  if (recipients.length > 0) return recipients;
  throw new Fault(
    'NoToken',
    `the pool of HSMDevice ${keyOf({ namespace, name })} has published no recipient; it needs a token that can do ECDH`,
  );
}

/** Leaves out copies of the manifest, which hold the values in clear, and the marks of whatever managed the Secret. */
function carried(map: Record<string, string> | null | undefined): Record<string, string> | undefined {
  const entries = Object.entries(map ?? {}).filter(
    ([name]) =>
      !/last-applied|original-configuration|^kapp\.k14s\.io\/|^controller-uid$/.test(name) &&
      !isAmong([...TRACKING, `${GROUP}/`, 'app.kubernetes.io/managed-by', 'helm.sh/chart'], name),
  );
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

async function sealed(
  secret: SecretManifest,
  recipients: string[],
  { scope }: Sealing,
  { device }: Globals,
): Promise<object> {
  const { name, namespace } = secret.metadata;
  if (!namespace && scope !== 'cluster')
    throw new Fault(
      'InvalidInput',
      `Secret ${name} has no namespace, which a sealed value is bound to; add one, or use --scope cluster`,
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
  const [labels, annotations] = [carried(secret.metadata.labels), carried(secret.metadata.annotations)];
  const spec = {
    deviceRef: deviceRefOf(device, '--device'),
    secretType: secret.type === 'Opaque' ? undefined : secret.type,
    target:
      labels || annotations || secret.immutable ? { labels, annotations, immutable: secret.immutable } : undefined,
    sources: [{ sealed: Object.fromEntries(values) }],
  };
  return { apiVersion: HSM_SECRETS.apiVersion, kind: HSM_SECRETS.kind, metadata: { name, namespace }, spec };
}

export async function sealManifests(globals: Globals, options: Sealing): Promise<void> {
  const secrets = (await readManifests(options.filename)).map((manifest) =>
    parse(SecretManifest, manifest, 'the Secret'),
  );
  const recipients = options.recipient ? checkRecipients(options.recipient) : await publishedRecipients(globals);
  await printManifests(
    globals,
    await Promise.all(secrets.map((secret) => sealed(secret, recipients, options, globals))),
  );
}
