// The fixture is what format 1 put on people's tokens. It is never regenerated: a new format gets a new one.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { chunkLabel, parseLabel, tagOf } from '../../../agent/store/label.ts';
import { decodeRecord, encodeRecord } from '../../../agent/store/record.ts';
import { placeOf, upstreamRecord } from '../../../agent/store/upstream.ts';
import { FakeLibrary, FakeToken } from '../../fakes/token.ts';
import { fails, suite } from '../../suite.ts';
import { dataOf, openStore } from './bench.ts';

const test = suite('record format 1');
const golden = JSON.parse(readFileSync(new URL('../../fixtures/record-format-1/token.json', import.meta.url), 'utf8'));
const objects = Object.entries(golden.objects).map(([label, value]) => ({
  ...parseLabel(label),
  label,
  value: Buffer.from(value, 'base64'),
}));

test('opens from the bytes and labels that it was first written with', async () => {
  const token = new FakeToken();
  for (const { label, value } of objects) token.plant(label, value, 'hsm-secrets');
  const store = await openStore(new FakeLibrary([token]).module());
  for (const record of golden.records) assert.equal(await store.fetch(record.head.path, record.head.id), record);
  assert.equal([store.heads.size, store.heads.get('shop/db').version, store.damaged()], [3, 2, []]);
});

test('is still written with those bytes and labels', () => {
  const firsts = objects.filter(({ index }) => index === 0);
  for (const [at, record] of golden.records.entries()) {
    const { group, count, label, record: name } = firsts[at];
    const chunks = objects.filter((object) => object.record === name).toSorted((a, b) => a.index - b.index);
    assert.equal(encodeRecord(record), Buffer.concat(chunks.map(({ value }) => value)));
    const { path, version } = record.head;
    assert.is(chunkLabel({ group, tag: tagOf(golden.salt, group, path), version, count, index: 0 }), label);
  }
});

test('is refused whole with any byte changed, or cut at any length', async () => {
  const bytes = encodeRecord(golden.records[1]);
  for (let at = 0; at < bytes.length; at++) {
    const changed = Buffer.from(bytes).fill(bytes[at] ^ 1, at, at + 1);
    for (const bad of [changed, bytes.subarray(0, at)]) await fails(() => decodeRecord(bad), 'RecordDamaged');
  }
});

test('is refused where the checksum is right and the content makes no sense', async () => {
  const body = encodeRecord(golden.records[0]).subarray(0, -32);
  for (const [bad, why] of [
    [Buffer.concat([body, Buffer.of(0)]), /length is wrong/],
    [Buffer.from(body).fill(2, 4, 5), /format is unknown/],
    [Buffer.from(body).fill(255, 5, 9), /header is malformed/],
  ]) {
    const sealed = Buffer.concat([bad, createHash('sha256').update(bad).digest()]);
    await fails(() => decodeRecord(sealed), 'RecordDamaged', why);
  }
});

test.run();

const upstream = suite("upstream's layout");

upstream('splits a label at its last slash, and passes over one that is no path', () => {
  const labels = ['app', 'app/', 'a/b/key', '', '/key', 'a b/key', '../key'];
  const places = labels.map((label) => Object.values(placeOf(label) ?? {}).join());
  assert.equal(places, ['app,data', 'app,data', 'a/b,key', '', '', '', '']);
});

upstream('keeps the values whatever is in the metadata', () => {
  for (const [stored, version, metadata] of [
    ['{"Description":"d","LABELS":{"sync.version":"12abc"}}', 12, { description: 'd' }],
    ['{"tags":{"sync.version":"3","team":"shop"}}', 3, { labels: { team: 'shop' } }],
    ['{"description":7,"labels":{"sync.version":"-1"}}', 0, {}],
    ['not JSON', 0, {}],
    ['null', 0, {}],
  ]) {
    const parts = Object.entries({ key: 'value', _metadata: stored });
    const record = upstreamRecord(
      'app',
      parts.map(([key, value]) => ({ key, value: Buffer.from(value) })),
    );
    assert.equal([record.head.version, record.metadata, record.data], [version, metadata, dataOf({ key: 'value' })]);
  }
});

upstream.run();
