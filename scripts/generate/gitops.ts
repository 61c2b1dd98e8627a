import { readFileSync } from 'node:fs';
import * as z from 'zod';
import { KINDS } from '../../api/kinds/crd.ts';
import type { Kind } from '../../api/kinds/kind.ts';
import { packagePath } from '../../platform/package.ts';

/** For editors and kubeconform. A misspelt field is an error, as it is for `kubectl apply`. */
export function jsonSchemaOf({ resource, description, spec }: Kind): object {
  const [metadata, status] = [z.looseObject({ name: z.string() }), z.looseObject({}).optional()];
  const manifest = z.object({
    apiVersion: z.literal(resource.apiVersion),
    kind: z.literal(resource.kind),
    metadata,
    spec: spec.optional(),
    status,
  });
  return z.toJSONSchema(manifest.describe(description), {
    target: 'draft-7',
    io: 'input',
    override({ jsonSchema: node }) {
      if (node.properties) node.additionalProperties ??= false;
      for (const keyword of Object.keys(node)) if (keyword.startsWith('x-kubernetes-')) delete node[keyword];
    },
  });
}

/** A patch for Argo CD's ConfigMap, with one health check for every kind. */
export function argoHealth(): object {
  const script = readFileSync(packagePath('config/gitops/argocd/health.lua'), 'utf8');
  const checks = KINDS.map(({ resource: { apiVersion, kind } }) => [
    `resource.customizations.health.${apiVersion.split('/')[0]}_${kind}`,
    script,
  ]);
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'argocd-cm' }, data: Object.fromEntries(checks) };
}
