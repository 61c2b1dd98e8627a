import { createHash } from 'node:crypto';
import * as z from 'zod';
import { Fault } from '../../../api/fault.ts';
import { type ClusterEncryption, CONTROL_PLANE_LABEL } from '../../../api/kinds/cluster-encryption.ts';
import { ObjectMeta, Secret, type Stored } from '../../../api/kube/object.ts';
import { LEASES, NODES, SECRETS, selectorOf } from '../../../api/kube/resource.ts';
import {
  CONFIG_KEY,
  CONFIG_SECRET,
  ENCRYPTION_LABEL,
  SERVER_LEASES,
  STATE_SECRET,
  stateIn,
} from '../../../api/wire/encryption.ts';
import { type ConfigFile, parseFile } from '../../../api/wire/encryption-file.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { keyIdIn, storedKeyIn } from './key-secret.ts';
import { type DesiredState, desiredStateOf, type World } from './world.ts';

const Named = z.object({ metadata: ObjectMeta });
const Lease = Named.extend({ spec: z.object({ renewTime: z.string().optional() }) });

export interface Observation {
  world: World;
  stateSecret: Secret | undefined;
  keySecrets: Secret[];
  /** The version of the state Secret and the key Secrets. */
  version: string;
}

export function versionOf(secrets: Stored[]): string {
  const versions = secrets.map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`).toSorted();
  return createHash('sha256').update(versions.join()).digest('hex').slice(0, 16);
}

/** A Secret that someone has edited is as good as deleted, and is made again from the nodes' files. */
function publishedIn(secret: Secret | undefined): ConfigFile | undefined {
  try {
    const file = parseFile(Buffer.from(secret?.data[CONFIG_KEY] ?? '', 'base64'), CONFIG_KEY);
    return file.lineage && file;
  } catch (error) {
    if (error instanceof Fault) return undefined;
    throw error;
  }
}

export function desiredStateIn({ spec }: ClusterEncryption, recipients: string[] = []): DesiredState {
  // The local stack's API servers have no mounts, so they see a node's folder at another path.
  return desiredStateOf({ ...spec, directory: process.env['HSM_SECRETS_SERVER_DIR'] ?? spec.directory }, recipients);
}

/** Reads everything live. Nothing that Metacontroller has cached decides a step, but for the spec. */
export async function observe(
  kube: Pick<Kube, 'get' | 'list'>,
  namespace: string,
  { spec }: ClusterEncryption,
  desired: DesiredState,
  now: Date,
): Promise<Observation> {
  // The reports come first, so that every key and file in them is also in what is read next.
  const stateSecret = await kube.get(SECRETS, { namespace, name: STATE_SECRET }, Secret);
  const [labelled, config, nodes, leases] = await Promise.all([
    kube.list(SECRETS, Secret, { namespace, labelSelector: ENCRYPTION_LABEL }),
    kube.get(SECRETS, { namespace, name: CONFIG_SECRET }, Secret),
    kube.list(NODES, Named, { labelSelector: spec.nodeSelector ? selectorOf(spec.nodeSelector) : CONTROL_PLANE_LABEL }),
    kube.list(LEASES, Lease, SERVER_LEASES),
  ]);
  const keySecrets = labelled.filter((secret) => keyIdIn(secret));
  const world: World = {
    desired,
    nodes: nodes.map(({ metadata }) => metadata.name),
    leases: leases.map(({ metadata, spec: { renewTime } }) => ({
      name: metadata.name,
      version: metadata.resourceVersion,
      host: metadata.labels['kubernetes.io/hostname'] ?? metadata.name,
      renewedAt: new Date(renewTime ?? 0),
    })),
    state: stateIn(stateSecret?.data ?? {}),
    keys: keySecrets.flatMap((secret) => storedKeyIn(secret) ?? []).toSorted((a, b) => b.id - a.id),
    invalidKeys: keySecrets.flatMap((secret) => (storedKeyIn(secret) ? [] : (keyIdIn(secret) ?? []))),
    published: publishedIn(config),
    now,
  };
  const version = versionOf(labelled.map((each) => (each.metadata.name === STATE_SECRET && stateSecret) || each));
  return { world, stateSecret, keySecrets, version };
}
