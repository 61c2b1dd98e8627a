import { Fault } from '../../../api/fault.ts';
import type { ClusterEncryption, ClusterEncryptionStatus } from '../../../api/kinds/cluster-encryption.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { controllerOf, type KubeObject } from '../../../api/kube/object.ts';
import { CLUSTER_ENCRYPTIONS, SECRETS } from '../../../api/kube/resource.ts';
import { byResource } from '../../../api/wire/encryption-providers.ts';
import { encrypts, labelOf } from '../../../api/wire/encryption-rules.ts';
import type { AgentInstall } from '../../runtime/install.ts';
import { stamped } from '../../runtime/children.ts';
import type { Decision, Effect } from '../../runtime/controller.ts';
import type { Digest } from '../../runtime/digest.ts';
import { normal, warning } from '../../runtime/events.ts';
import { adoptionsOf } from '../../runtime/named-children.ts';
import { agentsOf, CHILDREN, configSecretOf, stateSecretOf } from './children.ts';
import type { PoolFacts } from './cold-start.ts';
import { conditionsOf } from './conditions.ts';
import { eventsOf } from './events.ts';
import { keyIdIn, keySecretOf } from './key-secret.ts';
import type { Observation } from './observe.ts';
import { isCurrent, migrationOf, type Plan } from './plan.ts';

/** Nothing announces a change of the Nodes, of the servers' Leases or of the pool's recipients. */
const [WAITING_SECONDS, IDLE_SECONDS] = [10, 60];

export interface EncryptionInputs extends Observation {
  parent: ClusterEncryption;
  children: KubeObject[];
  occupants: KubeObject[];
  plan: Plan;
  /** Or why no HSMDevice can be chosen. */
  pool: PoolFacts | Fault;
  /** The bytes for `plan.newKey`, or why there are none. */
  material: string | Fault | undefined;
  install: AgentInstall;
  digest: Digest;
}

/** A key is never a child. A repeated answer would replace one, and a short answer would delete it. */
function keyEffects({ parent, plan: { newKey }, material, install }: EncryptionInputs): Effect[] {
  if (!newKey || material === undefined) return [];
  if (material instanceof Fault) {
    const told = parent.status?.conditions?.some(({ message }) => message === material.message);
    return told ? [] : [warning('EncryptionKeyCreateFailed', material.message)];
  }
  return [
    { effect: 'create', resource: SECRETS, manifest: keySecretOf(newKey, material, install.operator.namespace) },
    normal('EncryptionKeyCreated', `key ${newKey.id} (${newKey.mode}) was made: ${newKey.internalReason}`),
  ];
}

function pruneEffects({ plan: { prune = [] }, keySecrets }: EncryptionInputs): Effect[] {
  const doomed = keySecrets.filter((each) => prune.includes(keyIdIn(each) ?? 0) && !each.metadata.deletionTimestamp);
  if (doomed.length === 0) return [];
  return [
    ...doomed.map(({ metadata }): Effect => ({ effect: 'delete', resource: SECRETS, target: metadata })),
    normal('EncryptionKeysPruned', `old keys were deleted: ${doomed.map(keyIdIn).join(', ')}`),
  ];
}

function detailsOf({ world, plan, version }: EncryptionInputs): ClusterEncryptionStatus {
  const { config, servers, rotationDue } = plan;
  const nodes = servers.map(({ node }) => node);
  return {
    revision: config?.lineage?.revision,
    nextRotation: rotationDue && timestampOf(rotationDue),
    servers: servers.map(({ node, file, obstacle }) => ({
      node,
      revision: file?.lineage?.revision,
      converged: !obstacle && !plan.next,
      message: obstacle?.message,
    })),
    resources: byResource(config?.rules ?? new Map()).map(([name, rule]) => {
      const [done, running] = [migrationOf(world, servers, name, rule), world.state.migrating.get(name)];
      const progress = isCurrent(running, { epoch: rule.epoch, nodes }) ? running : undefined;
      return {
        name,
        writeKey: labelOf(rule.writer),
        readKeys: rule.keys.filter(encrypts).map(labelOf),
        migratedAt: done?.at,
        rewritten: (done ?? progress)?.rewritten,
        remaining: progress?.remaining,
      };
    }),
    keys: world.keys.map(({ id, mode, createdAt, internalReason }) => ({
      id,
      type: mode,
      createdAt,
      reason: internalReason,
    })),
    observedState: version,
  };
}

export function syncEncryption(inputs: EncryptionInputs): Decision<ClusterEncryptionStatus> {
  const { parent, world, plan, material, install, digest } = inputs;
  // There is one ClusterEncryption, so a child without an owner can only be that of an earlier one.
  const adoptions = adoptionsOf(inputs.occupants, CHILDREN, CLUSTER_ENCRYPTIONS, parent, (each) => !controllerOf(each));
  if (adoptions.length > 0) return { leave: true, effects: adoptions };
  const { namespace } = install.operator;
  const keyFault = material instanceof Fault ? material : undefined;
  const effects: Effect[] = [
    ...(inputs.stateSecret
      ? []
      : [{ effect: 'create', resource: SECRETS, manifest: stateSecretOf(namespace) } as const]),
    ...keyEffects(inputs),
    ...pruneEffects(inputs),
    ...(plan.next && plan.loaded ? eventsOf(plan.loaded, plan.next, world.keys) : []),
  ];
  const conditions = conditionsOf({ ...inputs, keyFault });
  const children = [configSecretOf(plan, namespace) ?? [], agentsOf(parent, install)].flat();
  const untilRotation = ((plan.rotationDue?.getTime() ?? Infinity) - world.now.getTime()) / 1000;
  return {
    status: { ...detailsOf(inputs), conditions },
    children: children.map((child) => stamped(child, digest)),
    effects,
    recheckSeconds: plan.waiting || keyFault ? WAITING_SECONDS : Math.max(1, Math.min(IDLE_SECONDS, untilRotation)),
  };
}
