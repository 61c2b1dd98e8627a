// Works back from a delivered Secret to the values that its templates were given.
import type { SecretData } from '../../api/secret.ts';
import { type Piece, piecesOf } from '../../hooks/entry/render.ts';

/** All text here is bytes, one to a character. */
type Values = Map<string, string>;

function unquoted(output: string): string | undefined {
  try {
    const text: unknown = JSON.parse(Buffer.from(output, 'latin1').toString());
    return typeof text === 'string' ? Buffer.from(text).toString('latin1') : undefined;
  } catch {
    return undefined;
  }
}

/** For each function that can be undone: an input that gives this output. */
const INVERSES = new Map<string, (output: string) => string | undefined>([
  ['b64enc', (output) => Buffer.from(output, 'base64').toString('latin1')],
  ['b64dec', (output) => btoa(output)],
  ['quote', unquoted],
  ['toJson', unquoted],
  ['squote', (output) => output.slice(1, -1)],
  ['toString', (output) => output],
  ['trim', (output) => output],
]);

/** Where each text starts in the output, if the texts are put as early, or as late, as they can be. */
function startsOf(texts: string[], output: string, side: 'early' | 'late'): number[] | undefined {
  const [first = '', last = ''] = [texts[0], texts.at(-1)];
  if (!output.startsWith(first) || !output.endsWith(last)) return undefined;
  const inner = texts.slice(1, -1);
  let [from, to] = [first.length, output.length - last.length];
  const starts = (side === 'early' ? inner : inner.toReversed()).map((text) => {
    const at = side === 'early' ? output.indexOf(text, from) : output.lastIndexOf(text, to - text.length);
    if (at < from || at + text.length > to) to = -1;
    else if (side === 'early') from = at + text.length;
    else to = at;
    return at;
  });
  return to < from ? undefined : [0, ...(side === 'early' ? starts : starts.toReversed()), output.length - last.length];
}

/** Adds each value whose place in the output is certain. With `{{ .a }}:{{ .b }}`, `x:y:z` gives neither. */
function learn(pieces: Piece[], output: string, known: Values): void {
  const texts = [''];
  const holes: Exclude<Piece, { text: string }>[] = [];
  for (const piece of pieces) {
    const text = 'text' in piece ? piece.text : piece.functions.length === 0 ? known.get(piece.key ?? '') : undefined;
    if (text !== undefined) texts.push(`${texts.pop()}${text}`);
    else if (!('text' in piece) && holes.push(piece)) texts.push('');
  }
  const [early, late] = [startsOf(texts, output, 'early'), startsOf(texts, output, 'late')];
  for (const [at, { key, functions }] of holes.entries()) {
    if (!early || !key || known.has(key) || early[at] !== late?.[at] || early[at + 1] !== late?.[at + 1]) continue;
    const printed = output.slice((early[at] ?? 0) + (texts[at]?.length ?? 0), early[at + 1]);
    const value = functions.reduceRight<string | undefined>(
      (text, name) => (text === undefined ? text : INVERSES.get(name)?.(text)),
      printed,
    );
    if (value !== undefined) known.set(key, value);
  }
}

/** The templates' values, as far as `delivered` shows them. `given` are known already. */
export function untemplate(templates: Record<string, string>, delivered: SecretData, given: SecretData): SecretData {
  const known: Values = new Map(Object.entries(given).map(([key, value]) => [key, atob(value)]));
  const outputs = Object.entries(templates).flatMap(([key, template]) =>
    Object.hasOwn(delivered, key) ? { pieces: piecesOf(template), output: atob(delivered[key] ?? '') } : [],
  );
  for (let before = -1; before < known.size;) {
    before = known.size;
    for (const { pieces, output } of outputs) learn(pieces, output, known);
  }
  return Object.fromEntries([...known].map(([key, value]) => [key, btoa(value)]));
}
