import * as z from 'zod';
import { HSMDeviceSpec } from '../../api/kinds/hsm-device.ts';
import { controllerOf, ObjectMeta, type Secret, type Stored } from '../../api/kube/object.ts';
import {
  DAEMON_SETS,
  DEPLOYMENTS,
  HSM_POOLS,
  HSM_SECRETS,
  type Resource,
  SECRETS,
  SERVICES,
} from '../../api/kube/resource.ts';
import { ANNOTATION, CONTROLLER_UID_LABEL, keyOf, type ObjectName } from '../../api/names.ts';

const UPSTREAM_FINALIZER = 'hsmsecret.hsm.j5t.io/finalizer';

export const OldHSMDevice = z.object({
  metadata: ObjectMeta,
  spec: HSMDeviceSpec.pick({ access: true, namespacePaths: true }).default({}),
  /** Only this operator writes `observedGeneration`. Until it does, its CRD's default is -1. */
  status: z.object({ observedGeneration: z.int().optional() }).default({}),
});
export type OldHSMDevice = z.infer<typeof OldHSMDevice>;

export const OldHSMSecret = z.object({
  metadata: ObjectMeta.extend({ finalizers: z.array(z.string()).default([]) }),
  spec: z
    .object({
      hsmPath: z.string().optional(),
      sources: z.unknown().optional(),
      target: z.unknown().optional(),
      secretName: z.string().optional(),
      secretType: z.string().optional(),
    })
    .default({}),
  status: z.object({ secretRef: z.object({ uid: z.string().optional() }).optional() }).default({}),
});
export type OldHSMSecret = z.infer<typeof OldHSMSecret>;

/** What upstream has in a cluster. A Secret's values are not kept. */
export interface Found {
  managers: Stored[];
  services: Stored[];
  agents: Stored[];
  daemonSets: Stored[];
  devices: OldHSMDevice[];
  pools: Stored[];
  hsmSecrets: OldHSMSecret[];
  secrets: Map<string, Omit<Secret, 'data'>>;
  /** The ServiceAccounts that upstream's plugin acts as. */
  callers: ObjectName[];
}

export interface Step {
  what: string;
  resource: Resource;
  target: ObjectName;
  /** A merge patch. Without one, the target is deleted. */
  patch?: object;
}

export const secretOf = ({ metadata, spec }: OldHSMSecret): ObjectName => ({
  namespace: metadata.namespace,
  name: spec.secretName || metadata.name,
});

const step = (verb: string, resource: Resource, { metadata }: Stored, patch?: object): Step => ({
  what: `${verb} ${resource.kind} ${keyOf(metadata)}`,
  resource,
  target: { namespace: metadata.namespace, name: metadata.name },
  patch,
});

/** Metacontroller releases a child that lacks its parent's label. */
function labelling(resource: Resource, child: Stored): Step[] {
  const uid = controllerOf(child)?.uid;
  return uid && child.metadata.labels[CONTROLLER_UID_LABEL] !== uid
    ? [step('label', resource, child, { metadata: { labels: { [CONTROLLER_UID_LABEL]: uid } } })]
    : [];
}

function stepsFor(parent: OldHSMSecret, secret: Omit<Secret, 'data'> | undefined): Step[] {
  const { metadata, spec, status } = parent;
  if (spec.target) return [];
  const owned = secret && controllerOf(secret)?.uid === metadata.uid;
  // Upstream overwrites a Secret that was there before it, without becoming its owner.
  const overwritten = secret && !controllerOf(secret) && status.secretRef?.uid === secret.metadata.uid;
  const finalizers = metadata.finalizers.filter((name) => name !== UPSTREAM_FINALIZER);
  return [
    ...(owned ? labelling(SECRETS, secret) : []),
    ...(overwritten && !secret.metadata.annotations[ANNOTATION.adopt]
      ? [step('hand over', SECRETS, secret, { metadata: { annotations: { [ANNOTATION.adopt]: metadata.name } } })]
      : []),
    // Upstream never changes a Secret's type. This operator would, by deleting the Secret.
    ...((owned || overwritten) && secret.type !== (spec.secretType || 'Opaque')
      ? [
          step(`set secretType ${secret.type}, here and in Git, on`, HSM_SECRETS, parent, {
            spec: { secretType: secret.type },
          }),
        ]
      : []),
    ...(finalizers.length < metadata.finalizers.length
      ? [step('remove the finalizer of', HSM_SECRETS, parent, { metadata: { finalizers } })]
      : []),
  ];
}

export const stopping = ({ managers }: Found): Step[] =>
  managers.map((manager) => step('stop', DEPLOYMENTS, manager, { spec: { replicas: 0 } }));

/** What is left to do once upstream has stopped. Its manager goes last, so that a run that was cut off can be repeated. */
export function handover(found: Found): Step[] {
  return [
    ...found.hsmSecrets.flatMap((parent) => stepsFor(parent, found.secrets.get(keyOf(secretOf(parent))))),
    ...found.pools.flatMap((pool) => labelling(HSM_POOLS, pool)),
    // Ours has the same name. Applied over this one, it would keep upstream's container.
    ...found.daemonSets.map((daemonSet) => step('delete', DAEMON_SETS, daemonSet)),
    ...found.agents.map((agent) => step('delete', DEPLOYMENTS, agent)),
    ...found.services.map((service) => step('delete', SERVICES, service)),
    ...found.managers.map((manager) => step('delete', DEPLOYMENTS, manager)),
  ];
}
