import * as assert from 'uvu/assert';
import { prepare, rollbackOf } from '../../../../hooks/delivery/prepare.ts';
import { readingOf } from '../../../../hooks/providers/vault/provider.ts';
import { suite } from '../../../suite.ts';
import { digest, meta, outage } from '../../objects.ts';

const test = suite("a Vault's snapshot");
const PATH = 'kv/a #1%';
const secret = (version, createdMs, path = PATH) => ({ path, data: { key: btoa('value') }, version, createdMs });

function prepared(source, secrets, delivered) {
  const reading = readingOf([{ source, result: secrets }], 'server');
  const parent = { metadata: meta('shop/db'), spec: {}, status: { revision: delivered } };
  const [inputs, target] = [
    { parent, reading, digest },
    { at: { kind: 'Secret' }, found: { metadata: meta('shop/db') } },
  ];
  return rollbackOf(inputs, { resource: { kind: 'VaultSecret' }, parent }, target) ?? prepare(inputs);
}

test('a lower version is refused, unless it was written later or is pinned', () => {
  const { revision } = prepared({ path: PATH }, [secret(5, 100)]);
  assert.match(revision, /^server:5:100:[^ #]+#\w{8}$/);
  assert.equal(
    [secret(4, 90), secret(5, 100), secret(6, 90), secret(1, 110)].map(
      (each) => prepared({ path: PATH }, [each], revision).reason,
    ),
    ['SourceBehind', undefined, undefined, undefined],
  );
  assert.is(prepared({ path: PATH, version: 4 }, [secret(4, 90)], revision).version, 4);
});

test('KV version 1 has no version to show, and no source gets the labels of a token', () => {
  const { version, description, labels } = prepared({ path: 'kv/a' }, [secret(0, 0, 'kv/a')]);
  assert.equal([version, description, labels], [undefined, '"kv/a"', { 'managed-by': 'hsm-secrets-operator' }]);
});

test("prefixWithPath uses each secret's path below the folder", () => {
  const source = { folder: 'kv/shop', recursive: true, prefixWithPath: true };
  const { data } = prepared(source, [secret(1, 1, 'kv/shop/a'), secret(1, 1, 'kv/shop/b/c')]);
  assert.equal(Object.keys(data), ['a_key', 'b_c_key']);
});

test('only a deletion with no outage beside it counts as deleted, and an optional source forgives no outage', () => {
  const read = (...sources) => {
    const results = sources.map(([reason, optional]) => ({
      source: { path: 'kv/a', optional },
      result: outage(reason),
    }));
    const { result, deleted } = readingOf(results, 'server');
    return [result.reason, deleted];
  };
  assert.equal(read(['PathDeleted']), ['PathDeleted', true]);
  assert.equal(read(['PathDeleted'], ['Sealed']), ['Sealed', false]);
  assert.equal(read(['Sealed', true]), ['Sealed', false]);
  assert.equal(read(['PathNotFound', true]), [undefined, undefined]);
});

test.run();
