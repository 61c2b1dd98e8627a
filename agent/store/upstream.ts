import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { SecretRecord } from '../../api/record.ts';
import { type Metadata, Path, sortedEntries } from '../../api/secret.ts';
import type { DataObject } from '../pkcs11/types.ts';

const UPSTREAM_APPLICATION = 'hsm-secrets-operator';
const METADATA_KEY = '_metadata';

export const isUpstreams = ({ application }: DataObject): boolean => application === UPSTREAM_APPLICATION;
/** Upstream's early releases set no application, and OpenSC fills a missing one with the label. */
export const mayBeUpstreams = (object: DataObject): boolean =>
  isUpstreams(object) || object.application === '' || object.application === object.label;
export const isMetadata = ({ label }: DataObject): boolean => placeOf(label)?.key === METADATA_KEY;

/** Upstream keeps one object per key, labelled `PATH/KEY`. The key `data` has the bare path. */
export function placeOf(label: string): { path: string; key: string } | undefined {
  const slash = label.lastIndexOf('/');
  const [path, key] = slash < 0 ? [label, 'data'] : [label.slice(0, slash), label.slice(slash + 1) || 'data'];
  // zod drops a `__proto__` member, so a peer would store other values under the same id.
  return Path.safeParse(path).success && key !== '__proto__' ? { path, key } : undefined;
}

const Text = z.string().optional().catch(undefined);
const Strings = z.record(z.string(), z.string()).optional().catch(undefined);
const Stored = z.object({
  description: Text,
  labels: Strings,
  tags: Strings,
  format: Text,
  datatype: Text,
  createdat: Text,
  source: Text,
});

/** Go matches member names in any case. Metadata that cannot be read does not hide the values. */
function readMetadata(value: Buffer | undefined): z.infer<typeof Stored> {
  try {
    const members = Object.entries(z.looseObject({}).parse(JSON.parse(value?.toString() ?? '{}')));
    return Stored.parse(Object.fromEntries(members.map(([name, member]) => [name.toLowerCase(), member])));
  } catch {
    return {};
  }
}

/** One path's objects as a record. With no values it is a tombstone. Of two equal labels, the last wins. */
export function upstreamRecord(path: string, objects: { key: string; value: Buffer }[]): SecretRecord {
  const values = new Map(objects.map(({ key, value }) => [key, value]));
  const stored = readMetadata(values.get(METADATA_KEY));
  values.delete(METADATA_KEY);
  const data = Object.fromEntries([...values].map(([key, value]) => [key, value.toString('base64')]));
  const {
    'sync.version': versionText = '',
    'sync.timestamp': writtenAt = '',
    'sync.deleted': _deleted,
    ...labels
  } = stored.labels ?? stored.tags ?? {};
  const version = Number(/^\d{1,15}/.exec(versionText)?.[0] ?? 0);
  const { description, format, datatype: dataType, createdat: createdAt, source } = stored;
  const members = { description, format, dataType, createdAt, source };
  const metadata: Metadata = {
    ...Object.fromEntries(Object.entries(members).filter(([, text]) => text)),
    ...(Object.keys(labels).length > 0 && { labels }),
  };
  // Upstream's mirror rewrites metadata, so copies on several tokens get one id only if it is left out.
  const id = createHash('sha256')
    .update(JSON.stringify([version, sortedEntries(data)]))
    .digest('base64url')
    .slice(0, 11);
  return {
    head: { path, version, epoch: 0, id, writtenAt, replaces: [], ...(values.size === 0 && { deleted: true }) },
    metadata,
    data,
  };
}
