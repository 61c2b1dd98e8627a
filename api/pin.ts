/** A PIN as people save it: an editor's byte-order mark and line ending are not part of it. */
export const pinOf = (saved: Buffer | string): string =>
  new TextDecoder().decode(Buffer.from(saved)).replace(/[\r\n]\s*$/, '');

export const pinIn = (data: Record<string, string> | undefined, key: string): string | undefined =>
  (data && Object.hasOwn(data, key) && pinOf(Buffer.from(data[key] ?? '', 'base64'))) || undefined;
