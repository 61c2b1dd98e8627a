// Damage for well-formed inputs: to their bytes, or to the structure of their JSON.
import fc from 'fast-check';
import { RUNS } from './settings.ts';

const QUICK_BYTES = 4096;

export const words = (text) => text.split(' ').map((word) => word.replaceAll('␣', ' '));
export const oneOf = (text) => fc.constantFrom(...words(text));
export const joined = (piece, maxLength, separator = '') =>
  fc.array(piece, { maxLength, size: 'max' }).map((pieces) => pieces.join(separator));
export const bytes = (maxLength) => fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));
export const anyText = fc.oneof(fc.string(), fc.string({ unit: 'binary' }));

/** A size of any order of magnitude up to the limit. */
export const sizeUpTo = (limit) =>
  fc.noBias(fc.nat(40)).map((step) => Math.floor((RUNS ? limit : Math.min(limit, QUICK_BYTES)) ** (step / 40)));

const splice = (input, at, cut, added) => Buffer.concat([input.subarray(0, at), added, input.subarray(at + cut)]);
const copies = (piece, size) => Buffer.alloc(size - (size % (piece.length || 1)), piece.length > 0 ? piece : 0);
const NOTHING = Buffer.alloc(0);

function lineAt(input, at) {
  const start = at === 0 ? 0 : input.lastIndexOf(10, at - 1) + 1;
  return [start, input.subarray(start, input.indexOf(10, at) + 1 || input.length)];
}

const EDITS = {
  flip: (input, { at, span }) => splice(input, at, 1, Buffer.of(input[at] ^ (1 << (span % 8)))),
  truncate: (input, { at }) => input.subarray(0, at),
  remove: (input, { at, span }) => splice(input, at, span, NOTHING),
  insert: (input, { at, word }) => splice(input, at, 0, word),
  overwrite: (input, { at, word }) => splice(input, at, word.length, word),
  move: (input, { at, from, span }) => splice(input, at, 0, input.subarray(from, from + span)),
  repeatWord: (input, { at, word, size }) => splice(input, at, 0, copies(word, size)),
  repeatSpan: (input, { at, span, size }) => splice(input, at, 0, copies(input.subarray(at, at + span), size)),
  repeatLines(input, { at, span, size }) {
    const [start, first] = lineAt(input, at);
    const second = span % 2 ? lineAt(input, start + first.length)[1] : NOTHING;
    return splice(input, start, 0, copies(Buffer.concat([first, second]), size));
  },
};

/** One of `originals` after up to three edits, which insert the words of `dictionary`. It is at most `limit` bytes. */
export function mutated(originals, dictionary, limit) {
  const place = fc.noBias(fc.nat(2 ** 24));
  const edit = fc.record({
    kind: fc.constantFrom(...Object.keys(EDITS)),
    at: place,
    from: place,
    span: fc.integer({ min: 1, max: 24 }),
    word: fc.oneof({ weight: 4, arbitrary: fc.constantFrom(...dictionary).map((word) => Buffer.from(word)) }, bytes(4)),
    size: sizeUpTo(limit * 0.95),
  });
  const apply = (input, { kind, at, from, ...rest }) =>
    EDITS[kind](input, { ...rest, at: at % (input.length + 1), from: from % (input.length + 1) }).subarray(0, limit);
  return fc
    .tuple(Array.isArray(originals) ? fc.constantFrom(...originals) : originals, fc.array(edit, { maxLength: 3 }))
    .map(([original, edits]) => edits.reduce(apply, Buffer.from(original)));
}

export const JSON_WORDS = words(
  '{ } [ ] " \\ , : null true -0 1e999 0, {}, "a":1, "__proto__":{}, \\ud800 \\u0000 \t \n',
);
export const NAMES = oneOf('__proto__ constructor toString a A _metadata .. é 0 a␣b');
const ODD = fc.oneof(
  fc.constantFrom(-1, 0.5, 2 ** 53, 2 ** 32, '', '\ud800', null, [], {}),
  fc.jsonValue({ maxDepth: 2 }),
);

const holdersIn = (value) => (value instanceof Object ? [value, ...Object.values(value).flatMap(holdersIn)] : []);

/** The JSON of one of `originals`, with up to three members replaced, removed, added or repeated. */
function reshaped(originals, values = ODD) {
  const edit = fc.record({
    kind: oneOf('replace replace remove add repeat'),
    holder: fc.noBias(fc.nat()),
    member: fc.noBias(fc.nat()),
    name: NAMES,
    value: fc.oneof(ODD, values),
  });
  return fc.tuple(fc.constantFrom(...originals), fc.array(edit, { maxLength: 3 })).map(([original, edits]) => {
    const root = structuredClone(original);
    for (const { kind, holder: nth, member, name, value } of edits) {
      const holders = holdersIn(root);
      const holder = holders[nth % holders.length];
      const key = Object.keys(holder)[member % Object.keys(holder).length] ?? name;
      const set = (at, to) =>
        Object.defineProperty(holder, at, { value: structuredClone(to), enumerable: true, configurable: true });
      const fresh = Array.isArray(holder) ? holder.length : name;
      if (kind === 'remove') delete holder[key];
      else if (kind === 'repeat') set(fresh, Object.hasOwn(holder, key) ? holder[key] : null);
      else set(kind === 'add' ? fresh : key, value);
    }
    return JSON.stringify(root);
  });
}

/** Both kinds of damage. */
export const damagedJson = (originals, limit, values) =>
  fc.oneof(
    reshaped(originals, values).map((text) => Buffer.from(text)),
    mutated(reshaped(originals, values), JSON_WORDS, limit),
  );
