import * as z from 'zod';
import { Mode } from '../../../api/kinds/cluster-encryption.ts';
import { jsonAnnotation, type Manifest, type Secret } from '../../../api/kube/object.ts';
import { APP_NAME, GROUP } from '../../../api/names.ts';
import { ENCRYPTION_LABEL } from '../../../api/wire/encryption.ts';
import type { Key } from '../../../api/wire/encryption-rules.ts';
import { KEK_BYTES, KeyId, socketEndpoint } from '../../../api/wire/kms-node.ts';

const PREFIX = 'hsm-secrets-encryption-key-';
const VERSION = 'key.v1';
const ABOUT = `${GROUP}/key`;

const About = z.object({
  mode: Mode,
  internalReason: z.string(),
  /** The spec's `rotationReason` when it was made. */
  externalReason: z.string(),
  /** Whom a kms key is sealed to. */
  recipients: z.array(z.string()).default([]),
  /** A kms key that was given up before any node used it. */
  abandons: KeyId.optional(),
});

export interface NewKey extends z.infer<typeof About> {
  id: KeyId;
}

export interface StoredKey extends NewKey {
  /** In base64: the key, or for kms the envelope that holds it. */
  material: string;
  createdAt: string;
}

export const keySecretName = (id: KeyId): string => `${PREFIX}${id}`;

export function keyIdIn({ metadata }: Secret): KeyId | undefined {
  const digits = metadata.name.startsWith(PREFIX) ? metadata.name.slice(PREFIX.length) : '';
  return /^[1-9]\d{0,14}$/.test(digits) && ENCRYPTION_LABEL in metadata.labels ? Number(digits) : undefined;
}

/** Nothing, for a Secret that is not a whole key. */
export function storedKeyIn(secret: Secret): StoredKey | undefined {
  const { labels, creationTimestamp } = secret.metadata;
  const [id, material = ''] = [keyIdIn(secret), secret.data['key']];
  const about = jsonAnnotation(secret, ABOUT, About);
  const { length } = Buffer.from(material, 'base64');
  const whole = about?.mode === 'kms' ? length > KEK_BYTES : length === (about?.mode === 'identity' ? 0 : KEK_BYTES);
  if (!id || !about || !whole || labels[ENCRYPTION_LABEL] !== VERSION) return undefined;
  return { ...about, id, material, createdAt: creationTimestamp };
}

/** It has no owner: a key outlives the ClusterEncryption. */
export function keySecretOf({ id, ...about }: NewKey, material: string, namespace: string): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: {
      name: keySecretName(id),
      namespace,
      labels: { 'app.kubernetes.io/name': APP_NAME, [ENCRYPTION_LABEL]: VERSION },
      annotations: {
        [ABOUT]: JSON.stringify(about),
        'kubernetes.io/description': 'A key of etcd. The operator deletes it once no kept backup needs it.',
      },
    },
    immutable: true,
    data: material ? { key: material } : undefined,
  };
}

/** The key as one resource names it. `dir` is the node's folder, as API servers see it. */
export function keyFor({ id, mode, material }: StoredKey, resource: string, dir: string): Key {
  if (mode === 'identity') return { mode, name: `${id}` };
  if (mode !== 'kms') return { mode, name: `${id}`, secret: material };
  const name = `${id}_${resource}`;
  return { mode, name, provider: { apiVersion: 'v2', name, endpoint: socketEndpoint(dir, id), timeout: '10s' } };
}
