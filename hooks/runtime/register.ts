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
  type Resource,
  SECRETS,
} from '../../api/kube/resource.ts';
import { ENGINE_LABEL, OPERATOR_ACCOUNT } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { packagePath, version } from '../../platform/package.ts';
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

type Shipped = z.infer<typeof Shipped>;
type Hooks = ReadonlyMap<string, unknown>;

/** The files of metacontroller/, pointed at this install. */
export function controllersOf({ namespace, url, token, certificate }: Registration): Shipped[] {
  // Metacontroller reads credentials and calls every hook again only when a spec changes.
  const stamp = createHash('sha256').update(`${version()} ${token}`).digest('hex').slice(0, 8);
  return readdirSync(packagePath('metacontroller')).map((file) => {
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

function isWanted({ metadata, spec }: Shipped, hooks: Hooks, { rollouts, certManager }: Registration): boolean {
  if (metadata.name.endsWith('-rollouts') && !rollouts) return false;
  if (metadata.name.endsWith('-certificaterequest') && !certManager) return false;
  return Object.values(spec.hooks).every(({ webhook }) => hooks.has(new URL(webhook.url).pathname.split('/')[2] ?? ''));
}

const resourceOf = ({ kind }: Shipped): Resource =>
  kind === 'CompositeController' ? COMPOSITE_CONTROLLERS : DECORATOR_CONTROLLERS;

/** A controller belongs to the operator's ClusterRole, and goes when that does. */
async function apply(kube: Kube, controller: Shipped): Promise<void> {
  const role = await kube.request('GET', pathOf(CLUSTER_ROLES, { name: OPERATOR_ACCOUNT }), KubeObject);
  const { name, uid } = role.metadata;
  const metadata = {
    ...controller.metadata,
    ownerReferences: [{ apiVersion: CLUSTER_ROLES.apiVersion, kind: CLUSTER_ROLES.kind, name, uid }],
  };
  await kube
    .request('APPLY', pathOf(resourceOf(controller), metadata), z.unknown(), { ...controller, metadata })
    .catch((error: unknown) => {
      if (!isFault(error, 'NotFound')) throw error;
      throw new Fault(
        'KubernetesFailed',
        'this cluster has no Metacontroller; install one (4.17.2 or later), or use the default install, which has its own',
      );
    });
}

/**
 * Gives the function that creates the controllers of the running hooks, and again any that was deleted. Its first call
 * also deletes the others. They are not part of the install, because kubectl cannot apply a CRD and an object of it in one run.
 */
export function registrarOf(kube: Kube, hooks: Hooks, registration: () => Registration): () => Promise<void> {
  const shipped = controllersOf(registration());
  const applied = new Set<Shipped>();
  return async () => {
    const isFirst = applied.size === 0;
    for (const controller of shipped) {
      const wanted = isWanted(controller, hooks, registration());
      if (!wanted && !isFirst) continue;
      const found = await kube.get(resourceOf(controller), controller.metadata, KubeObject);
      if (wanted && !(found && applied.has(controller))) await apply(kube, controller);
      if (wanted) applied.add(controller);
      else if (found)
        await kube.delete(resourceOf(controller), found.metadata, found.metadata.resourceVersion).catch(ignoreRace);
    }
  };
}

/** Another replica has just written or deleted it. */
function ignoreRace(error: unknown): void {
  if (!isFault(error, 'NotFound', 'Conflict')) throw error;
}
