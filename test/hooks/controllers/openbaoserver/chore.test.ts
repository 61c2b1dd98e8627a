import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { Chore } from '../../../../hooks/controllers/openbaoserver/chore.ts';
import { eventually, suite } from '../../../suite.ts';

const test = suite('a chore');

test('it runs once at a time, again for new inputs, and has no result about a new subject', async () => {
  const chore = new Chore({ repeatMs: Infinity, retryMs: 0 }, String);
  let runs = 0;
  const poll = (subject, input) => chore.poll(subject, [input], async () => ++runs);
  assert.equal([poll('a', 1), poll('a', 2), runs], [undefined, undefined, 1]);
  await chore.settled();
  assert.equal([poll('a', 1), runs, poll('a', 2), runs], [1, 1, 1, 2]);
  await chore.settled();
  assert.equal([poll('b', 2), runs], [undefined, 3]);
});

test('it is repeated after a failure and after a success, with nothing changed', async () => {
  const chore = new Chore({ repeatMs: 50, retryMs: 50 }, String);
  const fault = new Fault('NoToken', 'plug it in');
  let runs = 0;
  const poll = () => chore.poll('a', [], async () => (++runs === 1 ? Promise.reject(fault) : runs));
  for (const result of [fault, 2, 3]) await eventually(() => poll() === result);
});

test.run();
