import { readFileSync } from 'node:fs';
import { setImmediate as turn } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { Queue } from '../../dev/engine/queue.ts';
import { CompositeSpec } from '../../dev/engine/spec.ts';
import { packagePath } from '../../platform/package.ts';
import { eventually, suite } from '../suite.ts';

const test = suite('the embedded engine');
const { spec } = parse(readFileSync(packagePath('metacontroller/hsmsecret.yaml'), 'utf8'));

test('it refuses what it does not implement', () => {
  assert.ok(CompositeSpec.safeParse(spec).success);
  const changes = [
    { resyncPeriodSeconds: 10 },
    { generateSelector: false },
    { hooks: { ...spec.hooks, finalize: spec.hooks.sync } },
    { hooks: { sync: { ...spec.hooks.sync, version: 'v1' } } },
    { childResources: [{ apiVersion: 'v1', resource: 'secrets', updateStrategy: { method: 'Recreate' } }] },
    { parentResource: { apiVersion: 'v1', resource: 'widgets' } },
  ];
  for (const change of changes)
    assert.not.ok(CompositeSpec.safeParse({ ...spec, ...change }).success, JSON.stringify(change));
});

test('a key that is added while it runs is run once more, afterwards', async () => {
  const releases = [];
  const queue = new Queue(() => new Promise((resolve) => releases.push(resolve)));
  for (let times = 0; times < 3; times++) queue.add('key');
  assert.is(releases.length, 1);
  releases[0]();
  await turn();
  releases[1]();
  await turn();
  assert.is(releases.length, 2);
});

test('a failed sync is tried again', async () => {
  let runs = 0;
  new Queue(() => (++runs < 3 ? Promise.reject(new Error('failed')) : Promise.resolve())).add('key');
  await eventually.passes(() => assert.is(runs, 3));
});

test.run();
