import * as assert from 'uvu/assert';
import { mutant } from '../../../mutant.ts';
import { BROKEN_RULES } from './broken-rules.ts';

const SOURCE = [
  'api',
  'platform',
  'agent',
  'hooks/delivery',
  'hooks/runtime/digest.ts',
  'hooks/providers/hsm/snapshot.ts',
  'test/fakes',
  'test/seeded.ts',
  'test/agent/replication/sim',
];

/** How often each state must be reached in 100 schedules: about a third of what is usual. */
const LEAST = {
  'pools of 1': 3,
  'pools of 2': 6,
  'pools of 3': 12,
  'pools of 4': 3,
  'pools of 5': 6,
  'acknowledged writes': 400,
  'compare-and-sets won': 50,
  'writes that changed nothing': 70,
  'writes that ended in VersionMismatch': 50,
  'writes that ended in NoQuorum': 300,
  'writes that ended in NoRoom': 20,
  'writes that ended in WriteUnconfirmed': 45,
  'writes that ended in Crashed': 30,
  'writes fenced off': 70,
  'reads with a majority': 500,
  'reads without a majority': 90,
  'reads of an unconfirmed write': 50,
  absences: 600,
  deliveries: 100,
  'older values held back': 1,
  'lost requests': 700,
  'lost replies': 250,
  'requests that outlived their sender': 100,
  crashes: 40,
  partitions: 40,
  'clock jumps': 40,
  'moves between nodes': 40,
  'enrolments under load': 90,
  'forgets with a majority': 5,
  'forced forgets': 10,
  'writes given up by a forced forget': 8,
  'returns after forget': 20,
  'foreign tokens': 12,
  forks: 4,
  'copies found out': 5,
  'state Secrets deleted': 15,
  'state Secrets that went back': 8,
  'cold starts': 6,
  'choices by a person': 3,
  'foreign pools taken on for a while': 1,
  'PIN rotations': 10,
  'PIN Secrets that went back': 50,
  'wrong PINs': 15,
  purges: 90,
  'copies that did not fit': 25,
  'members encrypted on the token': 50,
  'members encrypted on the node': 30,
  'disks wiped': 1,
  'disks found out': 1,
  revocations: 5,
  'revoked tokens that returned forged': 1,
  'revoked tokens that returned disguised': 1,
  approvals: 1,
};

export function assertSound({ failures }) {
  const seeds = [...new Set(failures.map(({ seed }) => seed))].join(' ');
  const hint = 'replay one with `npx tsx test/agent/replication/sim/replay.ts SEED`';
  assert.equal(failures.slice(0, 5), [], `these seeds fail: ${seeds}; ${hint}`);
}

export function assertThorough({ counts }, schedules) {
  const rare = Object.entries(LEAST).filter(([what, least]) => (counts[what] ?? 0) < (least * schedules) / 100);
  assert.equal(
    rare.map(([what]) => `${what}: ${counts[what] ?? 0}`),
    [],
  );
}

/** Breaks a rule in a copy of the source, and resolves to the first seed that shows it. */
export async function assertCaught(rule, firstSeed = 1) {
  const { edits, finds } = BROKEN_RULES[rule];
  const expected = (failures) => failures.find((failure) => finds.includes(failure.rule));
  const { simulateAll } = await mutant('test/agent/replication/sim/schedule.ts', SOURCE, edits);
  const { failures } = await simulateAll(firstSeed, firstSeed + 1999, expected);
  assert.ok(expected(failures), `2000 schedules found none of: ${finds.join(', ')}`);
  return expected(failures).seed;
}
