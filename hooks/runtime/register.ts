import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { parse as parseYaml } from 'yaml';
import * as z from 'zod';
import { Fault, isFault, parse } from '../../api/fault.ts';
import { KubeObject } from '../../api/kube/object.ts';
import {
  CLUSTER_ROLES,
  COMPOSITE_CONTROLLERS,
  DECORATOR_CONTROLLERS,
  pathOf,
  SECRETS,
} from '../../api/kube/resource.ts';
import { ENGINE_LABEL, OPERATOR_ACCOUNT } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { packagePath, version } from '../../platform/package.ts';
import { Job } from '../../platform/jobs/job.ts';
import { NO_UPDATES } from './shared-engine.ts';

const Shipped = z.looseObject({
  kind: z.enum(['CompositeController', 'DecoratorController']),
  metadata: z.object({ name: z.string() }),
  spec: z.looseObject({
    childResources: z.array(z.looseObject({ resource: z.string() })).optional(),
    hooks: z.record(
      z.string(),
      z.looseObject({
        webhook: z.looseObject({ url: z.url(), authorization: z.object({ secretRef: z.looseObject({}) }) }),
      }),
    ),
  }),
});

/** How Metacontroller reaches the hooks. */
interface Registration {
  namespace: string;
  url: string;
  token: string;
  /** The hooks' certificate, where a shared Metacontroller calls them over TLS. */
  certificate: string | undefined;
  /** Whether the cluster has Argo Rollouts. A controller of a kind that is missing never starts. */
  rollouts: boolean;
  certManager: boolean;
}

/** The files of metacontroller/, pointed at this install. */
export function controllersOf({
  namespace,
  url,
  token,
  certificate,
  rollouts,
  certManager,
}: Registration): z.infer<typeof Shipped>[] {
  // Metacontroller reads credentials and calls every hook again only when a spec changes.
  const stamp = createHash('sha256').update(`${version()} ${token}`).digest('hex').slice(0, 8);
  return readdirSync(packagePath('metacontroller'))
    .filter((file) => rollouts || !file.includes('rollouts'))
    .filter((file) => certManager || file !== 'certificaterequest.yaml')
    .map((file) => {
      const controller = parse(Shipped, parseYaml(readFileSync(packagePath('metacontroller', file), 'utf8')), file);
      for (const { webhook } of Object.values(controller.spec.hooks)) {
        webhook.url = `${url}${new URL(webhook.url).pathname}?release=${stamp}`;
        webhook.authorization.secretRef['namespace'] = namespace;
        if (certificate) webhook['caBundle'] = { inline: certificate };
      }
      const secrets = controller.spec.childResources?.find(({ resource }) => resource === SECRETS.plural);
      if (certificate && secrets) secrets['updateStrategy'] = { method: NO_UPDATES };
      return {
        ...controller,
        metadata: { ...controller.metadata, labels: { [ENGINE_LABEL]: certificate ? 'shared' : 'hsm-secrets' } },
      };
    });
}

/**
 * Creates the controllers, and from then on any that is deleted or newly possible. They are not part of the install, because kubectl
 * cannot apply a CRD and an object of it in one run. They belong to the operator's ClusterRole, and go when it does.
 */
export async function register(kube: Kube, registration: () => Registration): Promise<Job> {
  async function write(onlyMissing: boolean): Promise<void> {
    for (const controller of controllersOf(registration())) {
      const resource = controller.kind === 'CompositeController' ? COMPOSITE_CONTROLLERS : DECORATOR_CONTROLLERS;
      if (onlyMissing && (await kube.get(resource, controller.metadata, z.unknown()))) continue;
      const { name, uid } = (await kube.request('GET', pathOf(CLUSTER_ROLES, { name: OPERATOR_ACCOUNT }), KubeObject))
        .metadata;
      const metadata = {
        ...controller.metadata,
        ownerReferences: [{ apiVersion: CLUSTER_ROLES.apiVersion, kind: CLUSTER_ROLES.kind, name, uid }],
      };
      await kube
        .request('APPLY', pathOf(resource, metadata), z.unknown(), { ...controller, metadata })
        .catch((error: unknown) => {
          if (!isFault(error, 'NotFound')) throw error;
          throw new Fault(
            'KubernetesFailed',
            'this cluster has no Metacontroller; install one (4.17.2 or later), or use the default install, which has its own',
          );
        });
    }
  }
  await write(false);
  return new Job('registering with Metacontroller', 60_000, () => write(true));
}
