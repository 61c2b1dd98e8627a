// Records from the tokens, in the terms of delivery.
import { CONTROLLER_UID_LABEL, GROUP } from '../../../api/names.ts';
import type { SecretRecord } from '../../../api/record.ts';
import type { Revision, RollbackRule } from '../../delivery/revision.ts';
import { isLabelName, isLabelValue } from '../../delivery/shape.ts';
import type { SourceMetadata, SourceSecret } from '../../delivery/snapshot.ts';
import type { Fetched } from './source.ts';

/** A label from the token must not make Metacontroller lose the Secret, or a GitOps tool claim it. */
const RESERVED_LABELS = [CONTROLLER_UID_LABEL, 'managed-by', 'hsm-path'];

export const HSM_ROLLBACK: RollbackRule = {
  holder: 'tokens present have',
  remedy: 'plug in a token that is up to date',
  isRollback({ delivered, read, sameData, confirmed }) {
    // Programs that write upstream's layout by hand keep no version, so only a majority can say what is current there.
    if (read.epoch === 0 && delivered.epoch === 0 && confirmed) return false;
    const order = read.version - delivered.version || read.epoch - delivered.epoch;
    // Two different writes can have the same version and epoch, and only a majority may choose between them.
    return order < 0 || (order === 0 && !sameData && !confirmed);
  },
};

export function revisionOf({ pool, record: { head } }: Fetched): Revision {
  return { store: pool, version: head.version, epoch: head.epoch, path: head.path };
}

export const secretOf = (fetched: Fetched, pinned: boolean): SourceSecret => ({
  path: fetched.record.head.path,
  data: fetched.record.data,
  version: fetched.record.head.version,
  revision: revisionOf(fetched),
  pinned,
  unconfirmed: !fetched.quorate,
});

/** The labels and annotations that upstream gives the Secret of one record. */
export function metadataOf({ head, metadata }: SecretRecord): SourceMetadata {
  const copied = Object.entries(metadata.labels ?? {}).filter(
    ([key, value]) => isLabelName(key) && isLabelValue(value) && !RESERVED_LABELS.includes(key),
  );
  const { description, format, dataType, source, createdAt } = metadata;
  const described = Object.entries({ description, format, 'data-type': dataType, source, 'created-at': createdAt });
  const pathLabel = head.path
    .replaceAll('/', '_')
    .slice(0, 63)
    .replace(/^[._-]+|[._-]+$/g, '');
  return {
    path: head.path,
    labels: { ...Object.fromEntries(copied), 'hsm-path': pathLabel, 'sync.version': `${head.version}` },
    annotations: Object.fromEntries(described.flatMap(([name, text]) => (text ? [[`${GROUP}/${name}`, text]] : []))),
  };
}
