import * as assert from 'uvu/assert';
import { pinWrites } from '../../../agent/kms-plugin/pin-file.ts';
import { suite } from '../../suite.ts';

const test = suite("a node's PIN files");
const pair = ([current, previous]) => ({ current, previous });

/** Each state that the files pass through. A letter is a PIN, and the second of two is the old one. */
function statesOf(onNode, secret, proven) {
  const states = [pair(onNode)];
  for (const [which, pin] of pinWrites(pair(onNode), pair(secret), [...proven]))
    states.push({ ...states.at(-1), [which]: pin });
  return states.map(({ current = '', previous = '' }) => current + previous);
}

for (const [what, onNode, secret, proven, expected] of [
  ['an empty file is filled', '', 'A', 'A', 'A'],
  ['but not with a PIN that no token took', '', 'A', '', ''],
  ['a wrong file is corrected', 'X', 'A', 'A', 'A'],
  ['a slip in the Secret is not copied', 'A', 'X', 'A', 'A'],
  ['nor is it while the token is away', 'A', 'X', '', 'A'],
  ['a rotation is', 'A', 'BA', 'A', 'BA'],
  ['also while the token is away', 'A', 'BA', '', 'BA'],
  ['the old PIN stays for a token that is away', 'BA', 'B', '', 'BA'],
  ['and for one that still has it', 'BA', 'B', 'A', 'BA'],
  ['and goes once neither is so', 'BA', 'B', 'B', 'B'],
  ["the token's PIN is kept when the Secret has lost it", 'CA', 'CA', 'B', 'CB'],
]) {
  test(what, () => assert.is(statesOf(onNode, secret, proven).at(-1), expected));
}

test("from any state, no crash loses the token's PIN, and a second run writes nothing", () => {
  const pairs = [...'ABCD'].flatMap((first) => ['', ...'ABCD'].map((second) => first + second));
  for (const onNode of ['', ...pairs]) {
    for (const secret of pairs) {
      const states = statesOf(onNode, secret, 'A');
      const needed = onNode.includes('A') ? states : states.slice(-1);
      assert.ok(
        needed.every((state) => state.includes('A')),
        `${states} with the Secret ${secret}`,
      );
      assert.is(statesOf(states.at(-1), secret, 'A').length, 1);
    }
  }
});

test.run();
