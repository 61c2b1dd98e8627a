import { Fault } from '../../../api/fault.ts';
import { Name } from '../../../api/kinds/kind.ts';
import type { KMSSecret } from '../../../api/kinds/kms-secret.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';
import { certificatesIn, type ServerAccess, textsOf } from '../access/server-access.ts';
import { baseUrlOf, type Endpoint } from '../access/server.ts';
import type { Subscription } from '../polling/subscription.ts';

const GLOBAL_CONFIG = { kind: 'ConfigMap', namespace: 'kms-operator-system', name: 'kms-config' } as const;
const DEFAULT_HOST = 'https://kms.hanzo.ai/api';

interface CaRef {
  secretName: string;
  secretNamespace: string;
  key: string;
}

function globalCa(config: Record<string, string>): CaRef | undefined {
  const parts = ['secretName', 'secretNamespace', 'key'].map((name) => config[`tls.caRef.${name}`]?.trim());
  const [secretName, secretNamespace, key] = parts;
  if (parts.every((part) => !part)) return undefined;
  if (
    key &&
    secretName &&
    secretNamespace &&
    [secretName, secretNamespace].every((name) => Name.safeParse(name).success)
  )
    return { secretName, secretNamespace, key };
  const rule = 'needs all of tls.caRef.secretName, tls.caRef.secretNamespace and tls.caRef.key, or none';
  throw new Fault('CredentialMissing', `ConfigMap ${keyOf(GLOBAL_CONFIG)} ${rule}`);
}

/** The server and its CA: each the spec's, or else the global configuration's. */
export async function fetchEndpoint(
  access: ServerAccess,
  subscription: Subscription,
  { metadata, spec }: KMSSecret,
): Promise<Endpoint> {
  const config = textsOf((await access.object(subscription, GLOBAL_CONFIG))?.data ?? {});
  const base = baseUrlOf(spec.hostAPI || config['hostAPI'] || DEFAULT_HOST, 'hostAPI');
  const url = base.endsWith('/api') && new URL(base).pathname !== '/' ? base : `${base}/api`;

  const own = spec.tls?.caRef?.secretName ? spec.tls.caRef : undefined;
  const ref = own ?? globalCa(config);
  if (!ref) return { url };
  const place = { kind: 'Secret', namespace: ref.secretNamespace || metadata.namespace, name: ref.secretName } as const;
  if (own) access.requireConsent(subscription, metadata.namespace, place.namespace, ANNOTATION.allowReferencesFrom);
  const values = await access.valuesIn(subscription, place);
  // As in the original KMS operator, a key that is absent means no CA.
  if (!values.has(ref.key)) return { url };
  return { url, ca: certificatesIn(values.text(ref.key), `"${ref.key}" of Secret ${keyOf(place)}`), systemRoots: true };
}
