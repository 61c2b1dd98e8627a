import { deepEqual, ok } from 'node:assert/strict';
import { createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fromBER, Sequence } from 'asn1js';
import fc from 'fast-check';
import { TEMPLATE_LIMITS } from '../../../hooks/template/budget.ts';
import { FUNCTIONS } from '../../../hooks/template/functions/library.ts';
import { render } from '../../../hooks/template/render.ts';
import { buffers, SEED, VALUES, writtenCases } from '../../hooks/template/cases.ts';
import { anyText, bytes, JSON_WORDS, joined, mutated, oneOf, sizeUpTo, words } from '../mutate.ts';
import { MARKER, outcomeOf } from '../oracle.ts';
import { YAML_WORDS, yamlDocument } from './files.ts';

const { sourceBytes, outputBytes, stringBytes, items } = TEMPLATE_LIMITS;
const PLANTED = { ...VALUES, ...buffers({ user: MARKER, password: `${MARKER}"\n` }) };

export const output = (template, values = {}) =>
  render({ out: template }, { values: { ...PLANTED, ...buffers(values) }, seed: SEED }).out;

async function renders(template, values) {
  const out = await outcomeOf(() => output(template, values));
  ok(!out || out.length <= outputBytes);
  return out;
}

const SYNTAX = words(
  '{{ }} {{- -}} ( ) | ␣ . .a $ $x := = , " ` \' \\ /* */ - 0x 1e9 _ i nil \n é {{end}} {{else}} {{else␣if␣1}} {{else␣with␣1}} {{if␣1}} {{range␣9}} {{break}} {{define␣"a"}} {{block␣"a"␣.}} {{template␣"out"␣.}} |print (print␣ ␣1',
);

const piece = oneOf(String.raw`a A 1 0 ␣ \n \xff é / ../ % %41 %v %[1]v . , : :1 - _ = \" ' \\ [ ( < $1 a␣ aB`);
const integer = oneOf('0 1 -1 2 3 64 400 99999 2147483648 9007199254740993 9223372036854775807 -9223372036854775808');
const text = fc.oneof(
  oneOf('.user .password .binary .unicode .empty .json .yaml .url "NaN" "-Inf" "1e999" "0x" "9223372036854775808"'),
  joined(piece, 4).map((each) => `"${each}"`),
  fc
    .tuple(sizeUpTo(stringBytes / 2), piece, piece)
    .map(([count, each, last]) => `(print (repeat ${count} "${each}") "${last}")`),
);
const format = joined(oneOf('% % % + - # 0 ␣ . * [1] [2] [9] [ 9 400 999999 v d s q x X f e g c U b T p'), 7);
const name = fc.noBias(fc.constantFrom(...[...FUNCTIONS.keys()].filter((each) => !/bcrypt|htpasswd/.test(each))));
const { call } = fc.letrec((tie) => ({
  argument: fc.oneof(
    { maxDepth: 2 },
    text,
    text,
    integer,
    oneOf('nil true 0.5 -0.0 1e308 5e-324 2i (float64␣"NaN") (float64␣"Inf") (int64␣3) (index␣.user␣0)'),
    oneOf('. $self $list (list) (dict) (fromJson␣.json) (list␣nil␣.user) (dict␣.user␣.user) (split␣"u"␣.user)'),
    sizeUpTo(items).map((count) => `(until ${count})`),
    tie('call'),
  ),
  call: name.chain((chosen) => {
    const { least, most } = FUNCTIONS.get(chosen);
    const args = fc.array(tie('argument'), { minLength: least, maxLength: Math.min(most, least + 3) });
    return args.map((each) => `(${[chosen, ...each].join(' ')})`);
  }),
}));
const printf = fc
  .tuple(format, joined(fc.oneof(integer, text, oneOf('0.5 1e308 5e-324 2i nil . $self')), 3, ' '))
  .map(([verbs, args]) => `printf "${verbs}" ${args}`);
const PRELUDE = '{{ $self := dict }}{{ $list := list $self }}{{ $_ := set $self "a" $list }}';

/** A throw-away Ed25519 key, whose certificate is beside this file. */
const key = createPrivateKey({
  key: Buffer.concat([Buffer.from('302e020100300506032b657004220420', 'hex'), Buffer.alloc(32, 7)]),
  type: 'pkcs8',
  format: 'der',
});
const PEM = readFileSync(new URL('certificate.pem', import.meta.url)) + key.export({ type: 'pkcs8', format: 'pem' });
const P12 = Buffer.from(String(output('{{ pemToPkcs12 .in .in }}', { in: PEM })), 'base64');
/** Without its MAC, damage reaches what is inside. */
const BARE_P12 = Buffer.from(new Sequence({ value: fromBER(P12).result.valueBlock.value.slice(0, 2) }).toBER());
const PATTERN_WORDS = words(
  String.raw`( ) (?i) (?P<a> [ ] [^ [[:alpha:]] \ \Q \E \pL \b \x{10ffff} * + ? {9} {0,999} | ^ $ . -`,
);

const reading = (actions, input) => fc.tuple(fc.constantFrom(...actions), input);
const damaged = (originals, dictionary) => mutated(originals, dictionary, sourceBytes);

export const templates = {
  'a damaged template renders, or says where it is wrong': {
    runs: 400,
    input: damaged(
      writtenCases().map(({ template }) => template),
      SYNTAX,
    ).map(String),
    check: (template) => renders(template),
  },
  'a template function takes any arguments': {
    runs: 800,
    input: fc.oneof({ weight: 6, arbitrary: call }, printf),
    check: (action) => renders(`${PRELUDE}{{ ${action} }}`),
  },
  "a template's decoders take any value": {
    runs: 200,
    input: fc.oneof(
      reading(['mustFromJson .in | toYaml'], damaged([VALUES.json, `{"a":"${MARKER}"}`], JSON_WORDS)),
      reading(['fromYaml .in | toYaml'], fc.oneof(damaged([VALUES.yaml], YAML_WORDS), yamlDocument)),
      reading(['urlParse .in | urlJoin'], damaged([VALUES.url, `//[::1]/${MARKER}`], words('% %zz : / @ [ ] ? #'))),
      reading(['decodeBase64ToBytes .in', 'b32dec .in'], damaged(['QUJDRA==', 'MFRGG==='], words('= \n A'))),
      reading(
        ['regexReplaceAll .in .url "$1"', 'regexSplit .in .binary -1'],
        damaged([`(a|b)*[c-e]${MARKER}`], PATTERN_WORDS),
      ),
      reading(
        ['filterPEM "certificate" .in', 'filterCertChain "root" .in', 'fullPemToPkcs12 .in .in'],
        damaged([PEM], words('\n : A = -----')),
      ),
      reading(
        ['jwkPublicKeyPem .in', 'jwkPrivateKeyPem .in'],
        damaged([JSON.stringify(key.export({ format: 'jwk' }))], JSON_WORDS),
      ),
      reading(['pkcs12key .in', 'pkcs12cert .in'], damaged([P12, BARE_P12], words('\x00 \x30\x00 \x02\x01\x7f'))),
    ),
    check: ([action, value]) => renders(`{{ ${action} }}`, { in: value }),
  },
  // toYaml leaves out the last line break, as Helm's does.
  "a template's encoders and decoders undo each other": {
    runs: 200,
    input: fc.oneof(
      reading(
        ['b64enc .in | b64dec', 'b32enc .in | b32dec', '(dict "a" .in | toYaml | println | fromYaml).a'],
        bytes(90),
      ),
      reading(
        [
          'toJson .in | mustFromJson',
          '(dict "a" (list .in) | toYaml | println | fromYaml).a | first',
          '(dict "a" (list (dict "b" .in)) | toYaml | println | fromYaml).a | first | values | first',
          'dict .in 1 | toYaml | println | fromYaml | keys | first',
        ],
        fc.oneof(anyText, joined(fc.constantFrom(...YAML_WORDS), 4)),
      ),
    ),
    check([action, value]) {
      deepEqual(output(`{{ ${action} }}`, { in: value }), Buffer.from(value));
      return true;
    },
  },
};
