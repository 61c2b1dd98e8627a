import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  type ParsedNode,
  parseDocument,
  Parser,
  type Scalar,
  type YAMLMap,
} from 'yaml';
import { type Budget, deeper } from '../budget.ts';
import { type Bytes, fromText, repaired, toText } from '../bytes.ts';
import { discreetly, fail } from '../failure.ts';
import { Dict, List, type Value } from '../value.ts';
import { fromBase64 } from './radix.ts';
import { resolvePlain } from './yaml-scalar.ts';

const NOT_YAML = 'the text is not YAML';
const TAG = 'tag:yaml.org,2002:';

function scalarOf({ value, tag, type }: Scalar): Value {
  const text = typeof value === 'string' ? fromText(value) : '';
  if (tag === `${TAG}binary`) {
    const decoded = fromBase64(text);
    return typeof decoded === 'string' ? decoded : fail(NOT_YAML);
  }
  const isTyped = tag ? ['int', 'float', 'bool', 'null'].some((name) => tag === TAG + name) : type === 'PLAIN';
  const resolved = isTyped ? resolvePlain(text) : text;
  return tag === `${TAG}float` && typeof resolved === 'bigint' ? Number(resolved) : resolved;
}

/** The library recurses without a bound, and V8 aborts the process if it compiles a regexp on a full stack. */
function checkDepth(text: string): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    // The stack also holds the document and a scalar.
    deeper(parser.stack.length - 3);
  }
}

function rootOf(bytes: Bytes, budget: Budget): ParsedNode | null {
  // The parser's cost goes with its tokens, and long runs of letters are cheap.
  budget.spend(3000 + bytes.length * 4);
  budget.spend(bytes.replace(/[\w/+=]+/g, '').length * 250);
  if (repaired(bytes) !== bytes) fail(NOT_YAML);
  discreetly(NOT_YAML, () => checkDepth(toText(bytes)));
  // The parser's own check for repeated keys takes quadratic time.
  const options = {
    schema: 'failsafe',
    uniqueKeys: false,
    prettyErrors: false,
    resolveKnownTags: false,
    logLevel: 'silent',
  } as const;
  const { contents, errors } = discreetly(NOT_YAML, () => parseDocument(toText(bytes), options));
  return errors.length > 0 ? fail(NOT_YAML) : contents;
}

/** The first document, which must be a map. An alias shares what it names, so reading never multiplies the input. */
export function fromYaml(bytes: Bytes, budget: Budget): Dict {
  const contents = rootOf(bytes, budget);
  const anchors = new Map<string, Value>();

  function dictOf({ items }: YAMLMap, depth: number): Dict {
    const entries = new Map<Bytes, Value>();
    const merged: Value[] = [];
    for (const pair of items) {
      const [name, value] = [read(pair.key, depth), read(pair.value, depth)];
      const key = isScalar(pair.key) && typeof name !== 'string' ? fromText(String(pair.key.value)) : name;
      if (typeof key !== 'string') fail('a key is not a scalar');
      if (entries.has(key)) fail('a map has the same key twice');
      if (key === '<<' && isScalar(pair.key) && pair.key.type === 'PLAIN') merged.push(value);
      else entries.set(key, value);
    }
    for (const base of merged.flatMap((value) => (value instanceof List ? value.items : [value]))) {
      if (!(base instanceof Dict)) fail('only a map can be merged');
      budget.spend(base.entries.size * 4);
      for (const [key, value] of base.entries) if (!entries.has(key)) entries.set(key, value);
    }
    return new Dict(entries);
  }

  function read(node: unknown, depth: number): Value {
    if (isAlias(node))
      return anchors.has(node.source) ? (anchors.get(node.source) ?? null) : fail('an alias has no anchor');
    if (!isScalar(node) && !isSeq(node) && !isMap(node)) return null;
    let value: Value;
    if (isMap(node)) value = dictOf(node, deeper(depth));
    else value = isSeq(node) ? new List(node.items.map((item) => read(item, deeper(depth)))) : scalarOf(node);
    if (node.anchor) anchors.set(node.anchor, value);
    return value;
  }

  const value = read(contents, 0) ?? new Dict();
  return value instanceof Dict ? value : fail('the document is not a map');
}

/** A scalar's text, or a collection as it is written, without its indentation. */
function textOf(node: ParsedNode | null, source: string): string {
  if (!node) return '';
  // YAML would drop the first word of `!open sesame`, and either may be a password.
  if (isAlias(node) || node.tag || node.anchor) fail('a member has a tag, an anchor or an alias; quote it');
  if (isScalar(node)) return node.type === 'PLAIN' && node.source === 'null' ? '' : node.source;
  const [start, end] = node.range;
  const indent = node.flow ? 0 : start - source.lastIndexOf('\n', start) - 1;
  return source.slice(start, end).replace(new RegExp(`\\n {0,${indent}}`, 'g'), '\n');
}

/** The members of a JSON or YAML map, each as text, so that a number keeps its digits. */
export function membersOf(bytes: Bytes, budget: Budget): Dict {
  const [root, source] = [rootOf(bytes, budget), toText(bytes)];
  if (!isMap(root)) fail('the text is not a JSON or YAML map');
  if (/^---/m.test(source.slice(root.range[1]))) fail('the text has several documents');
  const entries = new Map<Bytes, Value>();
  for (const { key, value } of root.items) {
    const name = isScalar(key) ? fromText(key.source) : fail('a key is not a scalar');
    if (entries.has(name)) fail('a map has the same key twice');
    entries.set(name, fromText(textOf(value, source)));
  }
  return new Dict(entries);
}
