import * as assert from 'uvu/assert';
import { MAX_MEMBERS } from '../../../../api/roster.ts';
import { standingOf } from '../../../../hooks/controllers/hsmpool/mirroring.ts';
import { suite } from '../../../suite.ts';

const test = suite('a token that is joining');

for (const [when, { quorate = true, members = 1, syncError }, message] of [
  ['without a majority', { quorate: false }, 'once a majority'],
  ['a full pool', { members: MAX_MEMBERS }, `at most ${MAX_MEMBERS} members`],
  ['with a fault of its own', { syncError: 'token A is full' }, 'token A is full'],
  ['with nothing else amiss', {}, 'may lack room'],
]) {
  test(`${when} says what it waits for`, () => {
    const replica = { state: { serial: 'A', syncError }, membership: { id: 'a' }, heads: new Map() };
    const view = { quorate, roster: { members: Array(members) }, members: [], joining: [replica], foreign: [] };
    const standing = standingOf(view, replica);
    assert.is(standing.health, 'Joining');
    assert.match(standing.message, message);
  });
}

test.run();
