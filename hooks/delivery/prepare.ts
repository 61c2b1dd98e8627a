// From a snapshot to what a target is to hold, for the kinds whose spec has `sources`, `template` and `target`.
import { attempt, Fault, isFault } from '../../api/fault.ts';
import type { DeliverySpec, DeliveryStatus } from '../../api/kinds/delivery.ts';
import type { Stored } from '../../api/kube/object.ts';
import { ANNOTATION } from '../../api/names.ts';
import { type SecretData, sortedEntries } from '../../api/secret.ts';
import { ownerOf } from '../runtime/children.ts';
import type { Digest } from '../runtime/digest.ts';
import { markOf, type Owner } from './ownership.ts';
import { type Delivered, formatDelivered, parseDelivered, rollsBack } from './revision.ts';
import { hasOldSeal, isIntact, type Shape, shapeOf } from './shape.ts';
import { isConfirmed, onlySecretOf, type Reading, secretsOf, type Snapshot } from './snapshot.ts';
import type { FoundTarget, Target, TargetSpec } from './target.ts';
import { type ConfigMaps, dataOf } from './values.ts';

export interface DeliveringParent extends Stored {
  spec: Pick<DeliverySpec, 'template' | 'target' | 'secretName' | 'secretType'>;
  status?: DeliveryStatus | undefined;
}

export interface SourceInputs {
  parent: DeliveringParent;
  reading: Reading;
  configMaps?: ConfigMaps;
  digest: Digest;
  now: Date;
}

export interface Prepared extends Shape {
  checksum: string;
  /** Set if the data comes from one versioned path. */
  version: number | undefined;
  /** Names the data in a message. */
  description: string;
}

type Keyed = Pick<SourceInputs, 'parent' | 'digest'>;

export const targetIn = (namespace: string, { metadata, spec }: DeliveringParent): TargetSpec => ({
  at: { kind: spec.target?.kind ?? 'Secret', namespace, name: spec.secretName || metadata.name },
  policy: spec.target?.policy ?? 'Owned',
});

const checksumOf = ({ parent, digest }: Keyed, data: SecretData): string =>
  digest(parent.metadata, sortedEntries(data));

export const dataTagOf = (keyed: Keyed, data: SecretData): string => checksumOf(keyed, data).slice(-8);

/** The text of `status.revision`, and of a target's revision annotation. */
export const revisionsOf = (keyed: Keyed, snapshot: Snapshot): string =>
  secretsOf(snapshot)
    .flatMap(({ revision, data, pinned = false }) =>
      revision ? formatDelivered({ ...revision, tag: dataTagOf(keyed, data), pinned }) : [],
    )
    .join(' ');

/** Fails if the target's values came from another store, unless this one is its heir and has them all. */
function requireSuccession(inputs: SourceInputs, held: Delivered[], override: string): void {
  const { result, succession } = inputs.reading;
  const isOutage = result instanceof Fault && !isFault(result, 'PathNotFound', 'VersionNotKept');
  if (!succession || isOutage) return;
  const stored = [...(result instanceof Fault ? [] : secretsOf(result)), ...succession.kept];
  for (const delivered of held) {
    const { path, version, tag } = delivered;
    const verdict = succession.verdictOn(delivered);
    if (verdict instanceof Fault) throw verdict;
    if (verdict === 'ahead') {
      // A path that is read is judged by its version. One that the pool lacks would vanish, or pass for never stored.
      if (stored.some((each) => each.path === path)) continue;
      const cause = `version ${version} of "${path}" was delivered, and the pool has neither it nor its deletion`;
      throw new Fault('SourceBehind', `${cause}; plug in a token that has it, or ${override} to give it up`);
    }
    if (verdict === 'follow' || stored.some((each) => each.path === path && dataTagOf(inputs, each.data) === tag))
      continue;
    throw new Fault(
      'SourceBehind',
      `version ${version} of "${path}" was delivered before the restore, which did not bring it back, so this may be ` +
        `its last copy; ${succession.remedy}, or ${override} to give it up`,
    );
  }
}

function requireNoRollback(keyed: Keyed, snapshot: Snapshot, held: Delivered[], override: string): void {
  const { rollback } = snapshot;
  const byPath = new Map(held.filter(({ pinned }) => !pinned).map((delivered) => [delivered.path, delivered]));
  for (const { revision: read, data, unconfirmed, pinned } of secretsOf(snapshot)) {
    const delivered = read && byPath.get(read.path);
    if (!rollback || !read || !delivered || pinned) continue;
    const sameData = delivered.tag === dataTagOf(keyed, data);
    if (!rollsBack(rollback, { delivered, read, sameData, confirmed: !unconfirmed })) continue;
    const cause = `version ${delivered.version} of "${read.path}" was delivered, and the ${rollback.holder} another, ${read.version}`;
    throw new Fault('SourceBehind', `${cause}; ${rollback.remedy}, or ${override} to accept ${read.version}`);
  }
}

function describe(snapshot: Snapshot): string {
  const [only, count] = [onlySecretOf(snapshot), snapshot.reads.length];
  if (!only) return `the newest of ${count === 1 ? 'its source' : `its ${count} sources`}`;
  return `${only.version === undefined ? '' : `version ${only.version} of `}"${only.path}"`;
}

/**
 * The lists of revisions that a read must not be older than. An intact target's annotation decides; otherwise status does.
 * Status can lag behind a target that a webhook has changed, so an unconfirmed read is checked against both.
 */
function heldRevisionsOf({ parent, digest, reading }: SourceInputs, owner: Owner, found: Target | undefined): string[] {
  const recorded = parent.status?.revision ?? '';
  if (!found) return [recorded];
  const { [ANNOTATION.owner]: writer, [ANNOTATION.revision]: annotated } = found.metadata.annotations;
  const own = writer === ownerOf(owner.resource, parent) ? annotated : undefined;
  if (own !== undefined && (isIntact(found, digest) || hasOldSeal(found, digest))) return [own];
  const isUnconfirmed = !(reading.result instanceof Fault) && !isConfirmed(reading.result);
  // A parent that is made again has no status, which is how a person resets keys that were merged.
  return [(recorded && markOf(owner, found)?.revision) ?? recorded, ...(own && isUnconfirmed ? [own] : [])];
}

/** Why the sources must not replace what this target holds: they are older, or are another store's. */
export function rollbackOf(inputs: SourceInputs, owner: Owner, { at, policy, found }: FoundTarget): Fault | undefined {
  const { result } = inputs.reading;
  // After a store is restored from a backup, a person accepts its older versions by deleting the target.
  if (!found && (result instanceof Fault || isConfirmed(result))) return undefined;
  const override = policy === 'Merged' ? 'create this object again' : `delete the ${at.kind}`;
  return attempt(() => {
    for (const held of heldRevisionsOf(inputs, owner, found).map(parseDelivered)) {
      requireSuccession(inputs, held, override);
      if (!(result instanceof Fault)) requireNoRollback(inputs, result, held, override);
    }
    return undefined;
  });
}

export function prepare(inputs: SourceInputs): Prepared | Fault {
  const { parent, reading, digest, configMaps } = inputs;
  const snapshot = reading.result;
  if (snapshot instanceof Fault) return snapshot;
  return attempt(() => {
    const seed = Buffer.from(digest(parent.metadata, 'salt'));
    const data = dataOf(snapshot.reads, parent.spec.template, { seed, configMaps });
    return {
      ...shapeOf(parent.spec, data, revisionsOf(inputs, snapshot), snapshot.metadata),
      checksum: checksumOf(inputs, data),
      version: onlySecretOf(snapshot)?.version,
      description: describe(snapshot),
    };
  });
}

export const removesTargets = ({ parent, reading }: SourceInputs): boolean =>
  reading.deleted === true && parent.spec.target?.onSourceDeleted === 'Delete';
