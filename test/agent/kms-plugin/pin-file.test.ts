import * as assert from 'uvu/assert';
import { pinWrites } from '../../../agent/kms-plugin/pin-file.ts';
import { suite } from '../../suite.ts';

const test = suite("a node's PIN files");
const pair = ([current, previous]) => ({ current, previous });

/** Each state that the files pass through. A letter is a PIN, and the second of two is the old one. */
function statesOf(onNode, secret, proven, { held = '', retired = '', allOpen = true } = {}) {
  const states = [pair(onNode)];
  const known = { allOpen, isHeld: (pin) => held.includes(pin), isRetired: (pin) => retired.includes(pin) };
  for (const [which, pin] of pinWrites(pair(onNode), { secret: pair(secret), proven: [...proven], ...known }))
    states.push({ ...states.at(-1), [which]: pin });
  return states.map(({ current = '', previous = '' }) => current + previous);
}

for (const [what, onNode, secret, proven, expected, known] of [
  ['an empty file is filled', '', 'A', 'A', 'A'],
  ['but not with a PIN that no token took', '', 'A', '', ''],
  ['a wrong file is corrected', 'X', 'A', 'A', 'A'],
  ['a slip in the Secret is not copied', 'A', 'X', 'A', 'A'],
  ['nor is it while the token is away', 'A', 'X', '', 'A'],
  ['a rotation is', 'A', 'BA', 'A', 'BA'],
  ['and while the token is away, once a member has taken the new PIN', 'A', 'BA', '', 'BA', { held: 'B' }],
  ['but no sooner', 'A', 'BA', '', 'A'],
  ['a Secret that goes back changes nothing before the token is open', 'BA', 'A', '', 'BA', { held: 'A' }],
  ['nor does one from two rotations ago', 'CB', 'BA', '', 'CB', { held: 'B' }],
  ['nor one that goes back while the token is open', 'B', 'A', 'B', 'B', { held: 'A' }],
  ['a missing Secret does not keep an empty file from being filled', '', '', 'A', 'A'],
  ["a token that takes the Secret's PIN leaves a closed one its own", 'B', 'A', 'A', 'AB', { allOpen: false }],
  ['a retired PIN goes even so', 'BA', 'B', 'B', 'B', { allOpen: false, retired: 'A' }],
  ['unless a member has it', 'BA', 'B', 'B', 'BA', { held: 'A', retired: 'A' }],
  ["a second rotation does not displace that member's PIN", 'BA', 'CB', 'B', 'BA', { held: 'AB' }],
  ['the old PIN stays for a token that is away', 'BA', 'B', '', 'BA'],
  ['and for one that still has it', 'BA', 'B', 'A', 'BA', { held: 'B' }],
  ['and goes once neither is so', 'BA', 'B', 'B', 'B'],
  ["the token's PIN is kept when the Secret has lost it", 'CA', 'CA', 'B', 'B'],
]) {
  test(what, () => assert.is(statesOf(onNode, secret, proven, known).at(-1), expected));
}

test("from any state, no crash loses the token's PIN, and a second run writes nothing", () => {
  const pairs = [...'ABCD'].flatMap((first) => ['', ...'ABCD'].map((second) => first + second));
  for (const onNode of ['', ...pairs]) {
    for (const secret of ['', ...pairs]) {
      for (const known of ['', 'B', 'ABCD'].flatMap((held) => [true, false].map((allOpen) => ({ held, allOpen })))) {
        const what = `${onNode} with the Secret ${secret} and ${JSON.stringify(known)}`;
        const states = statesOf(onNode, secret, 'A', known);
        for (const state of onNode.includes('A') ? states : states.slice(-1)) assert.match(state, 'A', what);
        assert.is(statesOf(states.at(-1), secret, 'A', known).length, 1, what);
        for (const state of statesOf(onNode, secret, '', known))
          for (const pin of onNode) assert.match(state, pin, what);
      }
    }
  }
});

test.run();
