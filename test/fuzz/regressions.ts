// Each fault that was found, by name. They run in the sandbox, since some of them hung or filled the heap.
import { deepEqual, doesNotMatch, equal } from 'node:assert/strict';
import { openBackup } from '../../platform/backup.ts';
import { openValue } from '../../agent/envelope/sealed-value.ts';
import { decodeRecord } from '../../agent/store/record.ts';
import { matcherOf } from '../../api/glob.ts';
import { Fences } from '../../hooks/providers/access/fences.ts';
import { seal } from '../../platform/envelope.ts';
import { UPSTREAM } from '../agent/store/bench.ts';
import { fails } from '../suite.ts';
import { goldenJson, IDENTITY, RECIPIENT } from './golden.ts';
import { checkFault, MARKER } from './oracle.ts';
import { OWNER, SEALED } from './targets/envelopes.ts';
import { secretsIn, secretWith, valuesIn } from './targets/files.ts';
import { HEADER, recordWith, servedBy, storeWith } from './targets/store.ts';
import { output } from './targets/templates.ts';

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const refused = async (work, message, reason = 'InvalidInput') => checkFault(await fails(work, reason, message));

export const REGRESSIONS = {
  async 'a record that names a key twice is damaged'() {
    const header = JSON.stringify({ ...HEADER, keys: times(2, () => ['a', MARKER.length]) });
    await refused(() => decodeRecord(recordWith(Buffer.from(header))), 'a key twice', 'RecordDamaged');
  },
  async "a label's version that is no safe integer does not spoil the token's heads"() {
    const [[label, value]] = Object.entries(goldenJson('record-format-1/token.json').objects);
    const damaged = Buffer.from(value, 'base64').fill(0, 0, 1);
    const store = await storeWith([[label.split('.').with(3, '9'.repeat(16)).join('.'), damaged, 'hsm-secrets']]);
    equal(store.heads.get('shop/db'), undefined);
  },
  async "upstream's key __proto__ is passed over on every token alike"() {
    const [{ data }] = await servedBy(await storeWith(['a/b', 'a/__proto__'].map((label) => [label, 'x', UPSTREAM])));
    deepEqual(data, { b: btoa('x') });
  },

  async 'an envelope has at most 256 recipients'() {
    const [version, stanza, body, ...rest] = SEALED.toString('latin1').split('\n');
    const file = [version, ...times(7000, () => `${stanza}\n${'A'.repeat(body.length)}`), ...rest].join('\n');
    await refused(openValue('key', btoa(file), OWNER, [IDENTITY]), 'more than 256 recipients', 'SealRefused');
    await refused(seal('value', '', times(257, String)), 'more than 256 recipients');
  },
  async 'an age header that never ends is refused'() {
    await refused(
      openBackup(Buffer.from(`age-encryption.org/v1\n${'-> a\n\n'.repeat(1e7)}`), [IDENTITY]),
      'not an age',
    );
  },
  async 'a backup of very many malformed entries is refused within a small heap'() {
    const secret = '"path":"a","version":2,"writtenAt":"","metadata":{}';
    for (const [secrets, message] of [
      [`${'{},'.repeat(490_000)}{}`, 'secrets.0.path'],
      [`{${secret},"data":{},"earlier":[${'{},'.repeat(490_000)}{}]}`, 'secrets.0.earlier.0'],
      [`{${secret},"data":{${times(990_000, (at) => `"k${at}":0`).join()}}}`, 'secrets.0.data.k0'],
      [`${'{},'.repeat(3_000_000)}{}`, 'JSON values'],
    ]) {
      const file = await seal('backup', `{"format":2,"createdAt":"","secrets":[${secrets}]}`, [RECIPIENT]);
      await refused(openBackup(file, [IDENTITY]), message);
    }
  },

  async 'a glob of many wildcards, in a grant or a fence, gives its answer'() {
    const [glob, name] = [`${'*a'.repeat(30)}*b`, 'a'.repeat(63)];
    deepEqual([name, `${name}b`].map(matcherOf(glob)), [false, true]);
    equal(matcherOf(`${'**/a/'.repeat(30)}b`)(`${'a/'.repeat(127)}a`), false);
    await refused(() => new Fences('hsm', { cloudIdentity: glob }).requireCloud(name), 'not lent', 'IdentityNotLent');
  },
  'a dot in a glob matches only a dot'() {
    deepEqual(['a.b', 'axb'].map(matcherOf('***a.b')), [true, false]);
  },

  async 'a file of very many keys is refused for that'() {
    await refused(valuesIn('env', times(200_000, (at) => `k${at}=\n`).join('')), 'at most 1024 keys');
    await refused(valuesIn('yaml', times(70_000, (at) => `k${at}: a\n`).join('')), 'at most 1024 keys');
  },
  async 'a JSON member of half a million items is kept'() {
    const list = `[${'1,'.repeat(500_000)}1]`;
    equal((await valuesIn('json', `{"a": ${list}}`)).a, list);
  },
  async 'YAML of very many lines or tag directives is refused'() {
    await refused(secretsIn(`a: |\n${' \n a\n'.repeat(5e5)}`), 'split it');
    const tags = times(30_000, (at) => `%TAG !a${at}! b\n`).join('');
    await refused(secretsIn(`%YAML 1.1\n${tags}${'---\na\n'.repeat(30_000)}`), 'split it');
  },
  async 'YAML is refused at its first mistake'() {
    await refused(valuesIn('yaml', `a: [${','.repeat(740_000)}]`), 'line 1: not valid YAML');
    await refused(secretsIn(`a: b\nc: "${'\\q'.repeat(8e6)}"`), 'line 2: not valid YAML');
  },
  async 'aliases cannot multiply a file, and merges still work'() {
    const copies = times(99, (at) => `k${at}: *a\n`).join('');
    await refused(valuesIn('yaml', `a: &a ${'x'.repeat(4e6)}\n${copies}`), 'aliases stand for over');
    const [data] = await secretsIn(`x: &x {a: b, c: d}\n${secretWith('{c: &e e, <<: [*x, {a: z}], f: *e}')}`);
    deepEqual(data, { a: btoa('b'), c: btoa('e'), f: btoa('e') });
  },
  async 'a value in double braces is not printed in a warning'() {
    await refused(valuesIn('yaml', `password: {{${MARKER}}}`), 'line 1: a key must be text');
  },
  async 'a wrong key, which may be a value, is not quoted'() {
    for (const work of [
      () => valuesIn('yaml', 'password:hunter2: x'),
      () => valuesIn('json', '{"password=hunter2": ""}'),
      () => secretsIn(secretWith('{password:hunter2}')),
    ])
      doesNotMatch((await fails(work, 'InvalidInput', 'a key is letters')).message, /hunter2/);
  },
  async "a manifest's key __proto__ is refused, not dropped"() {
    await refused(secretsIn(secretWith('{a: b, __proto__: c}')), '__proto__');
  },
  async 'half of a surrogate pair is refused, not stored as U+FFFD'() {
    for (const format of ['json', 'yaml']) {
      await refused(valuesIn(format, '{"a": "\\ud83d"}'), 'line 1: an escape is half');
      deepEqual(await valuesIn(format, '{"a": "\\ud83d\\ude00"}'), { a: '😀' });
    }
  },

  'toYaml states the true indentation of a block in a list'() {
    equal(
      String(output('{{ list .a (dict "k" .a) | toYaml }}', { a: ' x\ny' })),
      '- |2-\n   x\n  y\n- k: |2-\n     x\n    y',
    );
  },
};
