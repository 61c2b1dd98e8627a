import * as z from 'zod';
import type { Manifest } from '../kube/object.ts';
import { GROUP } from '../names.ts';
import { PART_LABEL, partOf } from '../parts.ts';
import { CLUSTER_ENCRYPTION_KIND } from './cluster-encryption.ts';
import { CLUSTER_HSM_SECRET_KIND } from './cluster-hsm-secret.ts';
import { HSM_DEVICE_KIND } from './hsm-device.ts';
import { HSM_ISSUER_KIND } from './hsm-issuer.ts';
import { HSM_POOL_KIND } from './hsm-pool.ts';
import { HSM_SECRET_KIND } from './hsm-secret.ts';
import type { Kind } from './kind.ts';
import { KMS_SECRET_KIND } from './kms-secret.ts';
import { OPENBAO_SERVER_KIND } from './openbao-server.ts';
import { REMOTE_OPENBAO_KIND } from './remote-openbao.ts';
import { VAULT_KIND } from './vault.ts';
import { VAULT_SECRET_KIND } from './vault-secret.ts';

export const KINDS: Kind[] = [
  HSM_DEVICE_KIND,
  HSM_POOL_KIND,
  HSM_SECRET_KIND,
  CLUSTER_HSM_SECRET_KIND,
  HSM_ISSUER_KIND,
  KMS_SECRET_KIND,
  VAULT_KIND,
  REMOTE_OPENBAO_KIND,
  OPENBAO_SERVER_KIND,
  VAULT_SECRET_KIND,
  CLUSTER_ENCRYPTION_KIND,
];

const UNOBSERVED = { observedGeneration: -1 };

/** A structural schema. It has no defaults, so that a stored object equals the manifest in Git. */
export function schemaOf(schema: z.ZodType): z.core.JSONSchema.JSONSchema {
  return z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override({ jsonSchema: node }) {
      delete node.default;
      delete node.propertyNames;
      if (node.description) node.description = node.description.trim();
      if (node.type === undefined) node['x-kubernetes-preserve-unknown-fields'] = true;
      if (node.type !== 'integer') return;
      node.format = node.maximum === Number.MAX_SAFE_INTEGER ? 'int64' : 'int32';
      if (Math.abs(node.minimum ?? 0) >= 2 ** 31 - 1) delete node.minimum;
      if ((node.maximum ?? 0) >= 2 ** 31 - 1) delete node.maximum;
    },
  });
}

export function crdOf(kind: Kind): Manifest {
  const { resource, scope, shortName, description, spec, status, firstStatus = UNOBSERVED, columns, rules } = kind;
  const [group, version] = resource.apiVersion.split('/');
  const part = partOf(resource);
  const openAPIV3Schema = {
    type: 'object',
    description,
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      spec: { ...schemaOf(spec), description: 'What is wanted.' },
      status: {
        ...schemaOf(status),
        description: 'What was observed.',
        // It has one writer. Naming each of its fields in managedFields would only swell Metacontroller's cache.
        'x-kubernetes-map-type': 'atomic',
        // Flux takes an object without a status to be ready.
        ...(status.safeParse(firstStatus).success && { default: firstStatus }),
      },
    },
    ...(rules && { 'x-kubernetes-validations': rules }),
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${resource.plural}.${group}`,
      // Deleting a CRD deletes its objects, and so their Secrets. No uninstall does that unasked.
      labels: { [`${GROUP}/keep`]: 'true', ...(part && { [PART_LABEL]: part }) },
      annotations: {
        'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
        'helm.sh/resource-policy': 'keep',
        'kustomize.toolkit.fluxcd.io/prune': 'disabled',
      },
    },
    spec: {
      group,
      scope: scope ?? 'Namespaced',
      names: {
        kind: resource.kind,
        listKind: `${resource.kind}List`,
        plural: resource.plural,
        singular: resource.kind.toLowerCase(),
        shortNames: [shortName],
        categories: ['hsm'],
      },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [
            ...columns,
            { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ],
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}
