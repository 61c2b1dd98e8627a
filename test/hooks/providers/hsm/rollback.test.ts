import * as assert from 'uvu/assert';
import { parseRevision } from '../../../../hooks/delivery/revision.ts';
import { suite } from '../../../suite.ts';
import { isRefused, recorded } from '../../../agent/replication/sim/rollback.ts';

const test = suite('a read from the tokens, against the delivered revision');

const fetched = (version, epoch, { pool = 'p', path = 'shop/db', quorate = true } = {}) => ({
  pool,
  quorate,
  record: { head: { path, version, epoch, id: 'from-the-values' } },
});
const ALONE = { quorate: false };

test('a revision reads back, and does not hold the id', () => {
  assert.is(recorded(fetched(12, 3)), 'p:12:3:shop/db');
  assert.equal(parseRevision('p:12:3:shop/db'), { store: 'p', version: 12, epoch: 3, path: 'shop/db' });
  for (const text of [undefined, '', 'p:12:shop/db', 'p:x:3:shop/db']) assert.is(parseRevision(text), undefined);
});

for (const [behaviour, delivered, next, sameData, heldBack] of [
  ['a newer version is delivered, even by one token', fetched(5, 3), fetched(6, 1, ALONE), false, false],
  ['an older version is held back, even from a majority', fetched(5, 3), fetched(4, 9), false, true],
  ['the same version from an earlier epoch is held back', fetched(5, 3), fetched(5, 2), false, true],
  ['one token may repeat what was delivered', fetched(5, 3), fetched(5, 3, ALONE), true, false],
  ['one token may not replace what was delivered with a level write', fetched(5, 3), fetched(5, 3, ALONE), false, true],
  ['a majority may choose between level writes', fetched(5, 3), fetched(5, 3), false, false],
  ['another pool starts afresh', fetched(5, 3), fetched(1, 1, { pool: 'q' }), false, false],
  ['another path starts afresh', fetched(5, 3), fetched(1, 1, { path: 'other' }), false, false],
  ["a majority decides within upstream's layout", fetched(5, 0), fetched(0, 0), false, false],
  ["one token does not decide within upstream's layout", fetched(5, 0), fetched(0, 0, ALONE), false, true],
])
  test(behaviour, () => assert.is(isRefused(recorded(delivered), next, sameData), heldBack));

test.run();
