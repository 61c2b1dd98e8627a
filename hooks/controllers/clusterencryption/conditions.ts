import { Fault } from '../../../api/fault.ts';
import type { ClusterEncryption } from '../../../api/kinds/cluster-encryption.ts';
import type { Condition } from '../../../api/kinds/kind.ts';
import type { Secret } from '../../../api/kube/object.ts';
import { keysIn } from '../../../api/wire/encryption-rules.ts';
import { condition, failing, readiness, type Verdict } from '../../runtime/conditions.ts';
import { coldStartOf, type PoolFacts, recoverableOf } from './cold-start.ts';
import { isCurrent, migrationOf, type Plan } from './plan.ts';
import type { World } from './world.ts';

/** How long an agent may take to start, a plugin to open a key, or a Secret to go, before that is a failure. */
const GRACE_MS = 60_000;
const MAX_NAMED = 5;

interface Judged {
  parent: ClusterEncryption;
  world: World;
  plan: Plan;
  keySecrets: Secret[];
  pool: PoolFacts | Fault;
  /** Why the next key cannot be made. */
  keyFault: Fault | undefined;
}

const joined = (faults: Fault[]): Fault | undefined =>
  faults[0] &&
  new Fault(
    faults[0].reason,
    faults
      .slice(0, MAX_NAMED)
      .map(({ message }) => message)
      .join('. '),
  );

const overdue = (since: string | undefined, { now }: World): boolean =>
  since !== undefined && now.getTime() - Date.parse(since) > GRACE_MS;

/** What is waited for that will not come by itself. */
function blockersOf({ parent, world, plan }: Judged): Fault[] {
  return (plan.waiting ?? []).filter(({ reason }) => {
    if (reason === 'KmsKeyNotOpen') return overdue(world.keys[0]?.createdAt, world);
    const starting = reason === 'AgentSilent' || reason === 'APIServerUnknown';
    return starting ? overdue(parent.metadata.creationTimestamp, world) : reason !== 'APIServerRevisionNotConverged';
  });
}

function migrationFaultsOf({ world, plan }: Judged): Fault[] {
  return (plan.migrate ?? []).flatMap((migration) => {
    const record = world.state.migrating.get(migration.resource);
    return isCurrent(record, migration) && record.fault ? [new Fault('MigrationFailed', record.fault.message)] : [];
  });
}

function aggregatedIn({ desired, state }: World): Fault | undefined {
  const names = desired.resources.filter((name) => state.migrated.get(name)?.aggregated).join(', ');
  const cause = `an aggregated API server stores ${names}, so kube-apiserver cannot encrypt that`;
  return names ? new Fault('ResourceAggregated', `${cause}; remove it from spec.resources`) : undefined;
}

function unservedIn({ desired, state }: World): Fault | undefined {
  const names = desired.resources.filter((name) => state.migrated.get(name)?.served === false).join(', ');
  const fix = 'check its spelling in spec.resources, or rotate once its CRD is installed';
  return names ? new Fault('ResourceNotServed', `this cluster does not serve ${names}; ${fix}`) : undefined;
}

/** It is left alone while the servers differ, and stays True through a rotation from one key to another. */
function encryptedOf({ parent, world, plan: { loaded, servers } }: Judged): Verdict {
  const before = parent.status?.conditions?.find(({ type }) => type === 'Encrypted');
  if (!loaded) {
    const unknown = { status: 'Unknown', reason: 'APIServerRevisionNotConverged', message: 'not known yet' } as const;
    const { status, reason, message } = before ?? unknown;
    return { status, reason, message };
  }
  const { type, resources } = world.desired;
  const not = (reason: string, message: string): Verdict => ({ status: 'False', reason, message });
  const migrated = (name: string): boolean => {
    const rule = loaded.get(name);
    return rule !== undefined && migrationOf(world, servers, name, rule) !== undefined;
  };
  if (type === 'identity') {
    if (keysIn(loaded).length === 0) return not('EncryptionDisabled', 'encryption is off');
    const left = [...loaded].flatMap(([name, { writer }]) => (writer || !migrated(name) ? [name] : []));
    if (left.length > 0) return not('DecryptionInProgress', `not yet decrypted: ${left.join(', ')}`);
    return not('DecryptionCompleted', 'encryption is off, and everything is decrypted');
  }
  const aggregated = aggregatedIn(world);
  if (aggregated) return failing(aggregated);
  const left = resources.filter((name) => {
    const rotating = before?.status === 'True' && world.state.migrated.has(name);
    return !loaded.get(name)?.writer || !(migrated(name) || rotating);
  });
  if (left.length > 0) return not('EncryptionInProgress', `not yet encrypted: ${left.join(', ')}`);
  return { status: 'True', reason: 'EncryptionCompleted', message: `encrypted: ${resources.join(', ')}` };
}

function progressOf({ next, newKey, waiting, migrate }: Plan): Verdict | undefined {
  const under = (reason: string, message: string): Verdict => ({ status: 'Unknown', reason, message });
  const awaited = joined(waiting ?? []);
  if (awaited) return under(awaited.reason, awaited.message);
  if (newKey) return under('CreatingKey', `key ${newKey.id} is being made; if this lasts, see the WriteFailed Events`);
  if (next) {
    const message = `revision ${next.lineage?.revision} is being published; if this lasts, see the SyncError Events`;
    return under('APIServerRevisionNotConverged', message);
  }
  return migrate && under('Migrating', `rewriting ${migrate.map(({ resource }) => resource).join(', ')}`);
}

export function conditionsOf(judged: Judged): Condition[] {
  const { parent, world, plan, keyFault, keySecrets, pool } = judged;
  const [blockers, migrationFaults] = [blockersOf(judged), migrationFaultsOf(judged)];
  const aboutKms = ({ reason }: Fault): boolean => reason === 'KmsKeyNotOpen';
  const stuck = keySecrets
    .filter(({ metadata }) => overdue(metadata.deletionTimestamp, world))
    .map(({ metadata }) => `Secret ${metadata.name} does not go; remove its finalizers`);

  const [encrypted, progress] = [encryptedOf(judged), progressOf(plan)];
  const unstored = progress ? undefined : (aggregatedIn(world) ?? unservedIn(world));
  const fault = keyFault ?? joined(blockers) ?? joined(migrationFaults) ?? unstored;
  const [cold, recoverable] = [coldStartOf(plan.servers, world, pool), recoverableOf(plan.servers, world, pool)];
  const unready = [fault && failing(fault), progress, cold?.blocksReady ? cold.verdict : undefined];
  const ready: Verdict = unready.find((each) => each?.status === 'False') ??
    unready.find(Boolean) ?? { ...encrypted, status: 'True' };
  const flags: [type: string, reason: string, message: string | undefined][] = [
    ['KeyControllerDegraded', 'Error', keyFault?.message],
    ['StateControllerDegraded', 'Error', joined(blockers.filter((each) => !aboutKms(each)))?.message],
    ['MigrationControllerDegraded', 'Error', joined(migrationFaults)?.message],
    ['MigrationControllerProgressing', 'Migrating', plan.migrate && progress?.message],
    ['PruneControllerDegraded', 'Error', stuck[0]],
    ['KMSPreflightControllerDegraded', 'Error', joined(blockers.filter(aboutKms))?.message],
    ['KMSPreflightControllerProgressing', 'Opening', joined(plan.waiting?.filter(aboutKms) ?? [])?.message],
  ];
  return [
    ...readiness(parent, ready, world.now),
    condition(parent, 'Encrypted', encrypted, world.now),
    ...(cold ? [condition(parent, 'CanStartCold', cold.verdict, world.now)] : []),
    ...(recoverable ? [condition(parent, 'Recoverable', recoverable, world.now)] : []),
    ...flags.map(([type, reason, message]) => {
      const verdict: Verdict = message
        ? { status: 'True', reason, message }
        : { status: 'False', reason: 'AsExpected', message: '' };
      return condition(parent, `Encryption${type}`, verdict, world.now);
    }),
  ];
}
