import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { dataOf, entriesIn, formatOf, valuesOf } from '../../cli/input/values.ts';
import { fails, scratch, suite } from '../suite.ts';

const test = suite('files given to the plugin');

async function read(name, content, prefix = '') {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  const data = name.endsWith('.yaml')
    ? dataOf(await entriesIn(path, formatOf(path)))
    : await valuesOf({ fromFile: [prefix + path] });
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));
}

const ENV = String.raw`# a comment
export USER=shop
URL = postgres://a:b@c/d?e=f#g   # a comment
HASH=#1
EMPTY=
BLANK= # a comment
SINGLE='a "b" \n $HOME' # a comment
DOUBLE="a \"b\"\n\\ \d # c"
PEM="one
two"

tls.crt=héllo ☃`;
const ENV_VALUES = {
  USER: 'shop',
  URL: 'postgres://a:b@c/d?e=f#g',
  HASH: '#1',
  EMPTY: '',
  BLANK: '',
  SINGLE: 'a "b" \\n $HOME',
  DOUBLE: 'a "b"\n\\ \\d # c',
  PEM: 'one\ntwo',
  'tls.crt': 'héllo ☃',
};
const JSON_TEXT = '{\n\t"text": "a\\tb ☃",\n\t"id": 12345678901234567890,\n\t"on": true,\n\t"nested": {"a": [1.0]}\n}';
const JSON_VALUES = { text: 'a\tb ☃', id: '12345678901234567890', on: 'true', nested: '{"a": [1.0]}' };

const YAML_TEXT = '---\n# a comment\nzip: 007\nanswer: no\nempty:\nurl: "a#b=c: d"\npem: |\n  one\n  two\nlast: 1.10';
const YAML_VALUES = { zip: '007', answer: 'no', empty: '', url: 'a#b=c: d', pem: 'one\ntwo\n', last: '1.10' };
const MANIFEST = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'db', creationTimestamp: null },
  data: { a: btoa('one'), b: '' },
  stringData: { b: 'two' },
};

const SAVED = {
  plainly: (text) => text,
  'with a last newline': (text) => `${text}\n\n`,
  'with CRLF and a byte-order mark': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}\r\n`,
  'by PowerShell': (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}\r\n`, 'utf16le'),
  'as big-endian UTF-16': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16(),
};
for (const [how, save] of Object.entries(SAVED)) {
  test(`.env, JSON, YAML and a Secret saved ${how} give the same values`, async () => {
    assert.equal(await read('.env', save(ENV)), ENV_VALUES);
    assert.equal(await read('values.json', save(JSON_TEXT)), JSON_VALUES);
    assert.equal(await read('values.yaml', save(YAML_TEXT)), YAML_VALUES);
    for (const name of ['secret.json', 'secret.yaml'])
      assert.equal(await read(name, save(JSON.stringify(MANIFEST, undefined, 2))), { a: 'one', b: 'two' });
  });
}

test('backticks quote, and a dollar that names no variable stays', async () => {
  assert.equal(await read('.env', 'A=`say "hi", it\'s #7`\nB=pa$$word\nC="\\${A}"\nD=\'${A}\'\nAPI_KEY=\nkey='), {
    A: 'say "hi", it\'s #7',
    B: 'pa$$word',
    C: '${A}',
    D: '${A}',
    API_KEY: '',
    key: '',
  });
});

test('a replacement character that is really in the file is kept', async () => {
  assert.equal(await read('.env', 'A=\uFFFD'), { A: '\uFFFD' });
});

const MISTAKES = [
  ['a.env', 'A=1\nhunter2', 'line 2: expected KEY=VALUE'],
  ['a.env', 'A=1\n\nA=hunter2', 'line 3: the key "A" is there twice'],
  ['a.env', 'A=1\nB="hunter2\nC=3', 'line 2: a quote is never closed'],
  ['a.env', "A='hunter2'x", 'line 1: there is text after the closing quote'],
  ['a.env', Buffer.from('A=hunter2\xe9', 'latin1'), 'not text in UTF-8'],
  ['a.env', Buffer.from('A=hunter2', 'utf16le'), 'not text in UTF-8'],
  ['a.env', Buffer.from('\uFEFFA=hunter2', 'utf16le').subarray(0, -1), 'not text in UTF-8'],
  ['a.env', 'A=1\nKEY=-----BEGIN\nhunter2SecondLine0123=\n', 'line 2: a value of several lines must be in quotes'],
  ['a.env', `KEY=${'Ab+/'.repeat(19)}\nhunter2Rest=\n`, 'line 1: a value of several lines must be in quotes'],
  ['a.env', `KEY=${'Ab+/'.repeat(16)}\r\nhunter2Res==`, 'line 1: a value of several lines must be in quotes'],
  ['a.env', 'KEY=abcd\nhunter2Res==', 'line 2: this is the end of a base64 value'],
  ['a.env', 'KEY=a\nhunter2SecondLine01=\n', 'line 2: this is the end of a base64 value'],
  ['a.env', 'A=`hunter2', 'line 1: a quote is never closed'],
  ['a.env', "A=$'hunter2\\n'", 'line 1: only a shell reads'],
  ['a.env', 'A="""\nhunter2\n"""', 'line 1: there is text after the closing quote'],
  ['a.env', "A='hunter2\\'s'", 'line 1: there is text after the closing quote'],
  ['a.env', 'A=“hunter2”', 'line 1: a value is in curly quotes'],
  ['a.env', 'A=hunter2\\ b', 'line 1: a backslash escapes'],
  ['a.env', 'A=1\nB="${HOME}/hunter2"', 'line 2: a value refers to a variable'],
  ['a.env', 'A=1\nB=hunter2:$A', 'line 2: a value refers to a variable'],
  ['a.env', 'A=ENC[AES256_GCM,data:hunter2,iv:a,tag:a,type:str]', 'line 1: a value is still encrypted with SOPS'],
  ['a.json', '{\n"data": "ENC[AES256_GCM,data:hunter2,iv:a,tag:a,type:str]"}', 'line 2: a value is still encrypted'],
  ['a.yaml', 'a: ENC[AES256_GCM,data:hunter2,iv:a,tag:a,type:str]', 'line 1: a value is still encrypted'],
  ['a.env', '# hunter2', 'no key to store'],
  ['a.json', '{\n"a": "hunter2",\n}', 'line 3: not valid JSON'],
  ['a.json', '{\n"a": hunter2,\n"b": 1}', 'line 2: not valid JSON'],
  ['a.json', `{"a":${'['.repeat(50_000)}x`, 'nested'],
  ['a.json', '{"a": "hunter2",\n"a": "b"}', 'line 2: the key "a" is there twice'],
  ['a.json', '["hunter2"]', 'not a JSON object'],
  ['a.json', '{"__proto__": "hunter2"}', '__proto__'],
  ['a.json', `{"a":${'['.repeat(50_000)}${']'.repeat(50_000)}}`, 'nested'],
  ['a.yaml', 'a: 1\nb: "hunter2', 'line 2: not valid YAML'],
  ['a.yaml', 'a: 1\na: hunter2', 'line 2: not valid YAML (duplicate key)'],
  ['a.yaml', 'a: 1\nb:\n  c: hunter2', 'line 2: a value must be text'],
  ['a.yaml', 'a: *hunter2', 'alias'],
  ['a.yaml', 'a: 1\n---\nb: hunter2', 'one map'],
  ['a.yaml', `a: ${'['.repeat(50_000)}`, 'nested'],
  ['a.yaml', 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {a: hunter2}', 'data.a: not base64'],
  ['a.bin', Buffer.alloc(2 ** 20 + 1), 'larger than 1048576 bytes'],
];
for (const [name, content, message] of MISTAKES) {
  test(`${name} is refused with "${message}", and no value is quoted`, async () => {
    assert.not.match((await fails(read(name, content), 'InvalidInput', message)).message, 'hunter2');
  });
}

test('a file with a key, or with another name, is stored exactly', async () => {
  assert.equal(await read('config.json', '\uFEFF{"auths": {}}\r\n', '.dockerconfigjson='), {
    '.dockerconfigjson': '\uFEFF{"auths": {}}\r\n',
  });
  assert.equal(await read('token.txt', 'QUJDRA==\n'), { token: 'QUJDRA==\n' });
});

test('a key that is given twice is an error', () =>
  fails(valuesOf({ fromLiteral: ['a=1', 'a=2'] }), 'InvalidInput', 'given twice'));

test.run();
