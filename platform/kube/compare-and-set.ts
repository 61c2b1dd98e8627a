import { isFault } from '../../api/fault.ts';
import { Secret, type Stored } from '../../api/kube/object.ts';
import { pathOf, SECRETS } from '../../api/kube/resource.ts';
import type { Kube } from './client.ts';

/** Base64 by key. Null removes a key. */
export type SecretEdit = Record<string, string | null>;

/**
 * Edits a Secret only if it is still as it was read, and resolves to the result. Fails with Conflict if it has changed
 * since, and with NotFound if it is gone.
 */
export function compareAndSet(
  kube: Pick<Kube, 'request'>,
  { metadata }: Stored,
  data: SecretEdit,
  more?: { labels?: Record<string, string>; annotations?: Record<string, string | null> },
): Promise<Secret> {
  const patch = { metadata: { resourceVersion: metadata.resourceVersion, ...more }, data };
  return kube.request('MERGE', pathOf(SECRETS, metadata), Secret, patch);
}

/** Whether `compareAndSet` failed because someone else changed or deleted the Secret first. */
export const isOvertaken = (error: unknown): boolean => isFault(error, 'Conflict', 'NotFound');
