import fc from 'fast-check';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { Fault, parse, parseJson } from '../../api/fault.ts';
import { KINDS, schemaOf } from '../../api/kinds/crd.ts';
import { pinOf } from '../../api/pin.ts';
import { Path, SecretData } from '../../api/secret.ts';
import { fails, suite } from '../suite.ts';

const test = suite('schemas');

test('a path is valid exactly when each of its names is', () => {
  const paths = fc.string({ unit: fc.constantFrom('a', '.', '/', '-', ' ', '\n'), maxLength: 9 });
  const isName = (name) => /^[a.-]+$/.test(name) && name !== '.' && name !== '..';
  fc.assert(
    fc.property(paths, (path) => Path.safeParse(path).success === path.split('/').every(isName)),
    { seed: 1, numRuns: 5000 },
  );
});

test("a secret's limits are exact", () => {
  const keys = (count) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`k${at}`, '']));
  const bytes = (count) => ({ key: Buffer.alloc(count).toString('base64') });
  const fits = (data) => SecretData.safeParse(data).success;
  assert.equal([keys(1024), bytes(2 ** 20), { ['k'.repeat(253)]: '' }].map(fits), [true, true, true]);
  assert.equal([keys(1025), bytes(2 ** 20 + 1), { ['k'.repeat(254)]: '' }].map(fits), [false, false, false]);
});

test('a key that JavaScript treats specially is refused or kept, never dropped', async () => {
  await fails(() => parseJson(SecretData, '{"__proto__":""}', 'the secret'), 'InvalidInput', '__proto__');
  assert.equal(Object.keys(parse(SecretData, { constructor: '', toString: '' }, 'the secret')), [
    'constructor',
    'toString',
  ]);
});

test('an error never quotes a value', async () => {
  const errors = [
    await fails(() => parseJson(z.object({}), '{"key": hunter2}', 'the request'), 'InvalidInput'),
    await fails(() => parse(SecretData, { key: 'hunter2!' }, 'the request'), 'InvalidInput', 'key: not base64'),
    Fault.from(new SyntaxError('unexpected hunter2')),
  ];
  for (const error of errors) assert.not.match(JSON.stringify(error), 'hunter2');
});

test("an editor's byte-order mark and line ending are not part of a PIN, and spaces are", () => {
  assert.equal(['648219\n  \n', '\uFEFF648219\r\n', ' 648219 '].map(pinOf), ['648219', '648219', ' 648219 ']);
});

test('every field of every kind has a description, and none has a default that would drift from Git', () => {
  const fieldsOf = (schema, path) =>
    Object.entries((schema.items ?? schema).properties ?? {}).flatMap(([name, field]) => [
      [`${path}.${name}`, field],
      ...fieldsOf(field, `${path}.${name}`),
    ]);
  const fields = KINDS.flatMap(({ resource, spec, status }) =>
    [spec, status].flatMap((part) => fieldsOf(schemaOf(part), resource.kind)),
  );
  assert.ok(fields.length > 100);
  assert.equal(
    fields.filter(([, field]) => !field.description || 'default' in field).map(([path]) => path),
    [],
  );
});

test.run();
