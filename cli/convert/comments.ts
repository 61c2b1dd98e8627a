// Carries a manifest's comments to the one that replaces it.
import { CST, type Document, isMap, isScalar, isSeq, Lexer } from 'yaml';
import { yamlOf } from '../yaml.ts';
import type { Doc, Edit } from './documents.ts';

/** Each key under `node`, in the order of the text. */
function keysIn(node: unknown, field: unknown[] = []): { offset: number; field: unknown[] }[] {
  if (isSeq(node)) return node.items.flatMap((item, at) => keysIn(item, [...field, at]));
  if (!isMap(node)) return [];
  return node.items.flatMap(({ key, value }) => {
    if (!isScalar(key)) return [];
    return [{ offset: key.range?.[0] ?? 0, field: [...field, key.value] }, ...keysIn(value, [...field, key.value])];
  });
}

function* commentsIn({ file, node }: Doc): Generator<{ offset: number; text: string }> {
  let [offset, previous] = [node.range[0], ''];
  for (const lexeme of new Lexer().lex(file.text.slice(node.range[0], node.range[1]))) {
    if (lexeme.startsWith('#') && previous !== CST.SCALAR) yield { offset, text: lexeme.slice(1) };
    if (![CST.DOCUMENT, CST.FLOW_END, CST.SCALAR].includes(lexeme)) offset += lexeme.length;
    previous = lexeme;
  }
}

/** Where the field of a peer's manifest is in ours, nearest first. */
function placesFor(field: unknown[]): unknown[][] {
  const moved = field.join('.').startsWith('spec.target.template.data') ? ['spec', ...field.slice(2)] : field;
  const sources = ['data', 'dataFrom'].includes(String(field[1]))
    ? [
        ['spec', 'sources'],
        ['spec', 'hsmPath'],
      ]
    : [];
  return [moved, ...sources, ...field.map((_, at) => field.slice(0, -1 - at)), ['spec']];
}

function attach(document: Document, field: unknown[], text: string): void {
  for (const place of placesFor(field)) {
    const map = document.getIn(place.slice(0, -1), true) ?? document.contents;
    const key =
      isMap(map) && document.hasIn(place)
        ? map.items.find((pair) => String(pair.key) === place.at(-1))?.key
        : undefined;
    if (!isScalar(key)) continue;
    key.commentBefore = key.commentBefore ? `${key.commentBefore}\n${text}` : text;
    return;
  }
}

/** A comment goes above the key that it stood beside or above, or above the nearest key that is left. */
export function replacementOf(doc: Doc, manifest: object): Edit {
  const { node, file } = doc;
  const keys = keysIn(node);
  const text = yamlOf(manifest, (document) => {
    for (const comment of doc.isListed ? [] : commentsIn(doc)) {
      const lineStart = file.text.lastIndexOf('\n', comment.offset);
      const beside = keys.findLast(({ offset }) => offset > lineStart && offset < comment.offset);
      attach(document, (beside ?? keys.find(({ offset }) => offset > comment.offset))?.field ?? [], comment.text);
    }
  });
  return { range: node.range, text: file.text[node.range[1] - 1] === '\n' ? text : text.trimEnd() };
}
