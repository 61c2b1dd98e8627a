import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { Operation } from '../../../../hooks/controllers/openbaoserver/operation.ts';
import { eventually, suite } from '../../../suite.ts';

const test = suite('a slow operation on an OpenBaoServer');
let operation;
const idle = () => eventually(() => !operation.busy);
test.afterEach(() => operation.stop());

test('it runs one at a time, again for new inputs, and has no result about a new subject', async () => {
  operation = new Operation({ everyMs: Infinity, longestRetryMs: 0 }, String);
  let runs = 0;
  const request = (subject, input) => operation.request(subject, [input], async () => ++runs);
  assert.equal([request('a', 1), request('a', 2)], [undefined, undefined]);
  await idle();
  assert.equal([runs, request('a', 1), operation.busy], [1, 1, false]);
  assert.equal([request('a', 2), operation.busy], [1, true]);
  await idle();
  assert.equal([runs, request('b', 2), operation.busy], [2, undefined, true]);
});

test('it is repeated after a failure and after a success, with nothing changed', async () => {
  operation = new Operation({ everyMs: 50, longestRetryMs: 50 }, String);
  const fault = new Fault('NoToken', 'plug it in');
  let runs = 0;
  const request = () => operation.request('a', [], async () => (++runs === 1 ? Promise.reject(fault) : runs));
  for (const result of [fault, 2, 3]) await eventually(() => request() === result);
});

test('when it is due again it does the work of the next request, never that of an earlier one', async () => {
  const ran = [];
  operation = new Operation({ everyMs: 0, longestRetryMs: 0 }, String);
  operation.request('a', [], async () => ran.push('first'));
  await idle();
  operation.request('a', [], async () => ran.push('second'));
  await idle();
  assert.equal(ran, ['first', 'second']);
});

test.run();
