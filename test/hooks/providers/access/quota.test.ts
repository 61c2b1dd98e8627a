import * as assert from 'uvu/assert';
import { Pacer } from '../../../../hooks/providers/access/quota.ts';
import { suite } from '../../../suite.ts';

const test = suite('pacing calls');

test('a call that has never been answered goes before one that has, whichever came first', async () => {
  const [pacer, order] = [new Pacer(), []];
  pacer.accepted('/read');
  pacer.refused('1');
  await Promise.all(
    ['/first', '/read', '/starved', '/also starved'].map((path) => pacer.run(path, async () => order.push(path))),
  );
  assert.equal(order, ['/first', '/starved', '/also starved', '/read']);
});

test('without a Retry-After the wait starts at a second, and none is over an hour', () => {
  const seconds = (header) => Math.round((new Pacer().refused(header) - Date.now()) / 1000);
  assert.equal([undefined, 'soon', '0', '30', '999999'].map(seconds), [1, 1, 1, 30, 3600]);
});

test.run();
