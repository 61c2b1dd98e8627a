// When a generated key with `rotateEvery` is due. The time of its last value is on the tokens, beside that value, so
// every replica, and a new cluster, comes to the same answer.
import { millisecondsOf } from '../../../api/duration.ts';
import type { DeliveryStatus, Source } from '../../../api/kinds/delivery.ts';
import type { Stored } from '../../../api/kube/object.ts';
import type { SecretRecord } from '../../../api/record.ts';
import { parseDelivered } from '../../delivery/revision.ts';
import { Index } from '../../runtime/informer-index.ts';
import type { Informer } from '../../runtime/informers.ts';

interface Rotating extends Stored {
  spec: object & { autoSync?: boolean };
  status?: DeliveryStatus | undefined;
}

/** By key, when each of a source's rotating keys got its value. A key that is not on record counts from the last write. */
export function generatedAtOf(
  { generate = {} }: Source,
  { head, metadata, data }: SecretRecord,
): Record<string, string> {
  const rotating = Object.keys(generate).filter((key) => generate[key]?.rotateEvery && Object.hasOwn(data, key));
  const known = new Map(Object.entries(metadata.generatedAt ?? {}));
  return Object.fromEntries(rotating.map((key) => [key, known.get(key) ?? head.writtenAt]));
}

/** Each rotating key with the time at which it is due. */
export function dueTimesOf({ spec, status }: Rotating, source: Source, record: SecretRecord): [string, number][] {
  const { path, version } = record.head;
  // A target that is ahead of the pool may hold the last copy of a value, which a new version would overwrite.
  const isAhead = parseDelivered(status?.revision).some((each) => each.path === path && each.version > version);
  if (spec.autoSync === false || isAhead) return [];
  return Object.entries(generatedAtOf(source, record)).map(([key, since]) => [
    key,
    (Date.parse(since) || 0) + millisecondsOf(source.generate?.[key]?.rotateEvery ?? ''),
  ]);
}

export const isRotationDue = (parent: Rotating | undefined): boolean =>
  Date.parse(parent?.status?.nextRotation ?? '') <= Date.now();

export function watchRotations<P extends Rotating>(parents: Informer<P>, changed: (keys: string[]) => void): void {
  const rotating = new Index(parents, ({ status }) => (status?.nextRotation ? ['rotates'] : []));
  const due = (): string[] => rotating.keys(['rotates']).filter((key) => isRotationDue(parents.items.get(key)));
  setInterval(() => changed(due()), 1000).unref();
}
