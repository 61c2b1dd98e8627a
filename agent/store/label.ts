import { createHmac } from 'node:crypto';
import type { RecordFormat } from '../../api/roster.ts';
import type { DataKey } from './data-key.ts';

/**
 * A record's objects are labelled `hsmsFORMAT.GROUP.TAG.VERSION.COUNT.INDEX`. Anyone who holds a smart card can read
 * its labels without the PIN, so they tell no path. The tag lets the store name a record whose content is unreadable.
 */
export interface Label {
  /** Everything but the index. */
  record: string;
  format: RecordFormat;
  /** The same for all chunks of one record, in either format. */
  group: string;
  tag: string;
  version: number;
  count: number;
  index: number;
}

const PATTERN = /^(hsms([12])\.([\w-]{11})\.([0-9a-f]{8})\.(\d{1,16})\.(\d{1,5}))\.(\d{1,5})$/;

export function parseLabel(text: string): Label | undefined {
  const [, record, digit, group, tag, version, count, index] = PATTERN.exec(text) ?? [];
  if (!record || !group || !tag || !Number.isSafeInteger(Number(version))) return undefined;
  const format = digit === '1' ? 1 : 2;
  return { record, format, group, tag, version: Number(version), count: Number(count), index: Number(index) };
}

/** The object that marks a token as encrypted. Releases that know only format 1 refuse a token with such a label. */
export const markLabel = ({ id }: DataKey): string => `hsms2.${id}.key`;
/** The id of the data key that a mark names. */
export const parseMark = (text: string): string | undefined => /^hsms2\.([\w-]{11})\.key$/.exec(text)?.[1];

/** In format 2, or its mark. */
export const isEncrypted = (text: string): boolean => /^hsms2\.[\w-]{11}\./.test(text);
export const isFromNewerRelease = (text: string): boolean => /^hsms([3-9]|\d\d+)\.[\w-]{11}\./.test(text);

/** Paths that start with a slash are the store's own. No user's path can. */
export const isSystemPath = (path: string): boolean => path.startsWith('/');

/** `salt` is the token's id, which cannot be read without the PIN. */
export const tagOf = (salt: string, group: string, path: string): string =>
  createHmac('sha256', isSystemPath(path) ? '' : salt)
    .update(`${group}.${path}`)
    .digest('hex')
    .slice(0, 8);

/** From format 1's tag to format 2's, and back. Old flash may have the token's id, so that no longer hides a path. */
const masked = (key: DataKey, { group, tag }: Pick<Label, 'group' | 'tag'>): string =>
  ((key.mac(`tag ${group}`).readUInt32BE() ^ Number.parseInt(tag, 16)) >>> 0).toString(16).padStart(8, '0');

/** The label with the tag that `tagOf` gives. */
export const unmasked = (label: Label, key: DataKey | undefined): Label =>
  label.format === 2 && key ? { ...label, tag: masked(key, label) } : label;

/** A chunk's label, from an unmasked tag. With a key, it is in format 2. */
export function chunkLabel(chunk: Omit<Label, 'record' | 'format'>, key?: DataKey): string {
  const { group, tag, version, count, index } = chunk;
  return `hsms${key ? 2 : 1}.${group}.${key ? masked(key, chunk) : tag}.${version}.${count}.${index}`;
}
