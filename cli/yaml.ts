import { Document, type Scalar, visit } from 'yaml';

/** Go's reader takes these for line breaks, or refuses them, unless they are escaped. */
const UNSAFE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;
/** Numbers that Go reads and YAML 1.1 does not, such as `0o17`, its two special keys, and blocks that it misreads. */
const MISREAD = /^[+\-.\d][\w+\-.]*$|^(=|<<)$|^\s|[ \t]\n/;

/** Makes a string come back from kubectl, which reads YAML 1.1 with Go's library, as the same text. */
function protect(scalar: Scalar): void {
  const { value } = scalar;
  if (typeof value === 'string' && (value.search(UNSAFE) >= 0 || MISREAD.test(value))) scalar.type = 'QUOTE_DOUBLE';
}

/** `annotate` may add comments. */
export function yamlOf(value: unknown, annotate?: (document: Document) => void): string {
  const document = new Document(value, { version: '1.1', aliasDuplicateObjects: false });
  annotate?.(document);
  visit(document, { Scalar: (_key, scalar) => protect(scalar) });
  return document
    .toString({ lineWidth: 0, doubleQuotedAsJSON: true })
    .replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
