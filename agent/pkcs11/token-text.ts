// PKCS#11 keeps a token's names in fields of a fixed number of bytes.
const LABEL_BYTES = 32;

// oxlint-disable-next-line no-control-regex -- modules pad with spaces or with NULs
export const unpadded = (text: string): string => text.replace(/[\s\0]+$/, '');

/** As much of a label as a token keeps. A character that does not fit is left out, also where a token kept half of it. */
export const keptLabel = (label: string): string =>
  unpadded(
    Buffer.from(label)
      .toString('utf8', 0, LABEL_BYTES)
      .replace(/\uFFFD$/, ''),
  );

export function paddedLabel(label: string): string {
  const kept = keptLabel(label);
  return kept + ' '.repeat(LABEL_BYTES - Buffer.byteLength(kept));
}
