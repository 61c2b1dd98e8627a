import * as assert from 'uvu/assert';
import { blockerOf, digestOf } from '../../agent/pin/ledger.ts';
import { refusalLedger } from '../../cli/backend/refusals.ts';
import { packagePath } from '../../platform/package.ts';
import { suite } from '../suite.ts';

const test = suite("direct mode's formats");

test('a refusal of version 1 still bars its PIN, and no other', () => {
  const logins = refusalLedger(packagePath('test/fixtures/direct-1')).peek('a');
  const occasion = { place: 'direct|slot', tries: 'clean', countsTries: false, now: 0 };
  const outcomeOf = (pin) => blockerOf(logins, { ...occasion, pin: digestOf(pin, 'a') })?.outcome;
  assert.equal(['wrong', 'right'].map(outcomeOf), ['refused', undefined]);
});

test.run();
