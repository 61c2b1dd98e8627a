import * as assert from 'uvu/assert';
import { Fault } from '../../api/fault.ts';
import { readPool } from '../../cli/backup/read-pool.ts';
import { suite } from '../suite.ts';

const test = suite('whether a backup is whole, on a fake pool');
const members = (...healths) => healths.map((health, at) => ({ serialNumber: `${at}`, member: true, health }));

/** The reasons to doubt a backup of the paths `a` and `b`, and the paths that a partial one holds. */
async function backUp({ tokens = members('Healthy'), held, listed = true, readB = () => ({}), after }) {
  let asked = 0;
  const pool = {
    tokens: async () => ({ tokens: (asked++ > 0 && after) || tokens, quorate: true, held }),
    list: async () => ({ secrets: ['a', 'b'], count: 2, quorate: listed }),
    read: async (path) => ({ path, version: 1, data: {}, quorate: true, ...(path === 'b' && readB()) }),
  };
  const reasons = new Set();
  const { secrets } = await readPool(pool, ({ reason }) => reasons.add(reason));
  return [[...reasons].join(), secrets.map(({ path }) => path).join()];
}
const failing = (reason) => () => {
  throw new Fault(reason, 'made up');
};

for (const [what, pool, reason, paths = 'a,b'] of [
  ['a token that has never been in a pool', { tokens: [{ member: false, health: 'Healthy' }] }, ''],
  ['a majority with a member that is behind', { tokens: members('Healthy', 'Behind', 'Missing') }, ''],
  ['an intact majority beside a damaged member', { tokens: members('Healthy', 'Damaged', 'Healthy') }, ''],
  ['a secret that is deleted meanwhile', { readB: failing('PathNotFound') }, '', 'a'],
  ['direct mode on one member of two', { tokens: members('Healthy', 'Missing') }, 'NoQuorum'],
  [
    'direct mode on a half-filled token',
    { tokens: [{ member: false, health: 'Healthy' }, ...members('Missing')] },
    'NoQuorum',
  ],
  ['a list with no majority', { listed: false }, 'NoQuorum'],
  ['one read with no majority', { readB: () => ({ quorate: false }) }, 'NoQuorum'],
  ['a majority that is gone by the end', { after: members('Healthy', 'Missing', 'Missing') }, 'NoQuorum'],
  ['a damaged secret', { readB: failing('RecordDamaged') }, 'RecordDamaged', 'a'],
  ['a damaged record of no known path', { tokens: members('Healthy', 'Damaged', 'Missing') }, 'RecordDamaged'],
  ["blank tokens in another pool's place", { held: 'made up' }, 'PoolChanged'],
])
  test(`${what}: ${reason || 'whole'}`, async () => assert.equal(await backUp(pool), [reason, paths]));

test.run();
