// Seeded templates. Changing anything here changes the cases, and Go must then answer them again.
import { Dice } from '../../seeded.ts';

export function generator(seed) {
  let state = seed;
  // Go's recorded answers are to the cases of this sequence, so `seeded` cannot take its place.
  const { below, pick } = new Dice(() => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32);
  const word = (words) => pick(words.split(' '));
  const some = (most, make, separator = '') => Array.from({ length: below(most + 1) }, make).join(separator);
  const from = (pieces, most) => `"${some(most, () => word(pieces).replaceAll('␣', ' '))}"`;

  const text = () =>
    below(4) === 0
      ? word('.user .password .empty .port .csv .binary .unicode .padded .lines')
      : from(String.raw`a b ab A XY Zed 1 20 ␣ ␣ _ - . / , : ' \" < % $ # \n \t é É 世 😀 \xff \x00`, 6);
  const int = () => word('0 1 1 2 2 3 4 5 7 10 -1 -2');
  const float = () =>
    below(2)
      ? word('0.0 0.5 1.5 2.5 -0.125 1e6 1e21 99.995 5e-324 1e-5 123456.0')
      : `${below(2e4) - 1e4}.${below(1e3)}e${below(30) - 15}`;
  const scalar = () => pick([text, text, int, int, float, () => word('true false nil 255 -9000000000 0x1F600')])();
  const call = (signatures, depth) => {
    const [name, kinds] = word(signatures).split(':');
    return `(${[name, ...Array.from(kinds, (kind) => KINDS[kind](depth - 1))].join(' ')})`;
  };
  const KINDS = {
    i: int,
    s: (depth) => (depth > 0 && below(2) ? call(STRING, depth) : text()),
    l: (depth) => (depth > 0 && below(2) ? call(LIST, depth) : `(list ${some(4, () => KINDS.v(depth - 1), ' ')})`),
    d: (depth) =>
      depth > 0 && below(2) ? call(DICT, depth) : `(dict ${some(3, () => `${KINDS.k()} ${KINDS.v(depth - 1)}`, ' ')})`,
    w: () => from('a b ab A XY Zed 1 20 ␣ _ - . $ é É 世', 7),
    k: () => word('"a" "a" "b" "c"'),
    n: (depth) =>
      depth > 0 && below(2) ? call(NUMBER, depth) : pick([int, float, () => from('0 1 7 9 - . x _ e', 4)])(),
    v: (depth) => (depth >= 0 && below(2) ? KINDS[word('s l d d n')](depth) : scalar()),
  };

  const directive = () =>
    `%${some(2, () => pick(['+', '-', '#', ' ', '0']))}${pick(['', '', '', '3', '12', '*', '[1]', '[2]'])}` +
    `${pick(['', '', '', '.0', '.2', '.9', '.'])}${word('v v v s s d d q x X f e g G t c U b o O E T %')}`;
  const atom = () => word(String.raw`a b . \w \d [ab] [^a] é \b ^ $ (a|b) (a)(b)? (?:ab|a) (?P<n>.) (?i:A) \s |`);
  const pattern = () => `\`${some(3, () => atom() + pick(['', '', '', '*', '+', '?', '*?', '{2}']))}\``;
  const subject = () => from(String.raw`a a b ab A 1 ␣ é \n \xff`, 7);

  const simple = () =>
    word('. $x $x 0 1 2 "" "s" $.user (list) (add1␣$x) (eq␣(int␣.)␣1) (list␣1␣0␣2)').replaceAll('␣', ' ');
  const action = (inside) => `{{${pick(['', ' ', '- '])}${inside}${pick(['', ' ', ' -'])}}}`;
  const body = (depth, inRange) => some(3, () => statement(depth - 1, inRange));
  function statement(depth, inRange) {
    const kind = depth > 0 ? word('if with range range leaf') : 'leaf';
    if (kind === 'leaf') {
      const jump = inRange ? word('break continue') : 'template "t" $x';
      return pick([
        'a',
        ' b ',
        '\n',
        ...[`typeOf ${simple()}`, '$x', `$x = ${int()}`, `$x := ${int()}`, jump].map(action),
      ]);
    }
    const head =
      kind === 'range'
        ? pick(['', '$x := ', '$i, $x := ', '$x = ']) + pick(['(until 3)', '(list)', '(dict "b" 1 "a" 0)'])
        : simple();
    const chained = kind === 'range' ? '' : some(1, () => action(`else ${kind} ${simple()}`) + body(depth, inRange));
    const otherwise = some(1, () => action('else') + body(depth, inRange));
    return action(`${kind} ${head}`) + body(depth, inRange || kind === 'range') + chained + otherwise + action('end');
  }

  const soup = () =>
    word(`␣ ␣ ␣ ␣ ( ) | print print 1 0x 1e .5 - _ "a" 'a' .user . $ $x := = , nil not }}{{ -}} {{- /* */ i`);
  // None starts with a line break, which yaml.v3 would lose.
  const yamlText = () =>
    from(String.raw`a b 1 0 . e - : ␣ ␣ \n \n # ' \" [ ? ~ y null é \t 😀 _ x`, 5).replace(/^"\\n/, '"a\\n');

  return {
    functions: () => `{{ ${KINDS[word('s s s l d n')](3)} }}`,
    tests: () => `{{ ${call(TEST, 2)} }}`,
    printf: () =>
      `{{ printf "${directive()}|${directive()}" ${KINDS.v(below(3) - 2)} ${scalar()} ${some(1, scalar)} }}`,
    floats: () =>
      `{{ printf "${directive()
        .replace(/[*]|\[.\]/, '')
        .slice(0, -1)}${word('v e f g G x')}" ${float()} }}`,
    control: () => `{{ define "t" }}<{{ . }}>{{ end }}{{ $x := 1 }}${body(3, false)}{{ $x }}`,
    syntax: () => `{{ $x := 1 }}{{ with .user }}{{${some(5, soup).replaceAll('␣', ' ')}}}{{ end }}`,
    regexps: () =>
      pick([
        () =>
          `{{ ${word('regexFindAll regexSplit')} ${pattern()} ${subject()} ${word('-1 -1 0 1 2')} | printf "%#v" }}`,
        () => `{{ regexReplaceAll ${pattern()} ${subject()} ${from('- $0 $1 ${2} $n ${n} $$ $ x', 3)} }}`,
      ])(),
    yaml: () =>
      `{{ toYaml ${pick([yamlText, () => `(dict ${yamlText()} (list ${yamlText()}) ${yamlText()} ${yamlText()})`, () => KINDS.d(1)])()} }}`,
    decoding: () =>
      `{{ ${word('b64dec b32dec decodeBase64ToBytes')} ${from(String.raw`A ME MFRA QQ = == ==== \n !`, 5)} }}`,
    urls: () => {
      const url = `(print ${word('"" "x://" "http://" "//" "X:"')} ${from('a b.c : :80 @ / / ? # %41 %c3 % [::1] ␣ é * +', 6)})`;
      return `{{ $u := urlParse ${url} }}{{ $u.userinfo }}|{{ $u.hostname }}|{{ $u.path }}|{{ urlJoin $u }}`;
    },
  };
}

// A name, and a letter for each argument: string, words in valid UTF-8, int, list, dict, key, number or any value.
const STRING =
  'upper:s lower:s title:s untitle:s swapcase:s snakecase:w kebabcase:w camelcase:s trim:s trimAll:ss trimPrefix:ss ' +
  'trimSuffix:ss repeat:is substr:iis trunc:is abbrev:is abbrevboth:iis initials:s nospace:s wrap:is wrapWith:iss ' +
  'quote:vv squote:v cat:vv indent:is nindent:is replace:sss join:sl toString:v toJson:v toRawJson:v toPrettyJson:v ' +
  'b64enc:s b32enc:s adler32sum:s html:v js:v urlquery:v print:vvv println:vv base:s dir:s ext:s clean:s seq:ii ' +
  'seq:iii regexQuoteMeta:s typeOf:v kindOf:v';
const LIST =
  'append:lv prepend:lv concat:ll rest:l initial:l reverse:l uniq:l compact:l without:lv sortAlpha:l toStrings:v ' +
  'splitList:ss until:i untilStep:iii pluck:kdd';
const DICT = 'set:dkv unset:dk pick:dk omit:dk merge:dd mergeOverwrite:dd deepCopy:d';
const NUMBER =
  'add:nn sub:nn mul:nn div:nn mod:nn max:nn min:nn add1:n int:v int64:n float64:n floor:n ceil:n len:s len:l atoi:s toDecimal:n';
const TEST =
  'eq:vv ne:ss lt:ss le:nn gt:ii ge:vv and:vv or:vv not:v empty:v default:vv coalesce:vvv has:vl hasKey:dk get:dk ' +
  'dig:kkvd deepEqual:vv contains:ss hasPrefix:ss first:l last:l index:li index:si split:ss splitn:sis round:ni';
