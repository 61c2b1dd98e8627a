import * as assert from 'uvu/assert';
import { mutant } from '../../../../mutant.ts';

const SOURCE = [
  'api',
  'agent/encryption-agent',
  'hooks/controllers/clusterencryption',
  'test/seeded.ts',
  'test/hooks/controllers/clusterencryption/sim',
];
const PLAN = 'hooks/controllers/clusterencryption/plan.ts';
const GUARD = 'agent/encryption-agent/guard.ts';
const UNGUARDED = [GUARD, 'current && dangerOf(next, current)', 'undefined'];

/** Each rule, what the simulation must find without it, and the edits of the source that break it. */
export const BROKEN_RULES = {
  'a server is believed to have loaded its file': [
    /^unreadable/,
    ['hooks/controllers/clusterencryption/convergence.ts', 'server.hash === file?.hash', 'true'],
  ],
  'a silent server is passed over': [
    /^unreadable/,
    [
      'hooks/controllers/clusterencryption/convergence.ts',
      '.toSorted()',
      '.filter((node) => reports.get(node)?.server || world.nodes[0] === node).toSorted()',
    ],
  ],
  'a key writes as soon as it is added': [
    /^unreadable/,
    [
      PLAN,
      '[withReadKeys(rules, [latest], desired),',
      '[withWriteKey(withReadKeys(rules, [latest], desired), latest, desired),',
    ],
    UNGUARDED,
  ],
  'keys are trimmed with no migration': [/^unreadable/, [PLAN, 'if (migrate.length > 0)', 'if (false)']],
  'a migration of another epoch counts': [
    /^(unreadable|not migrated)/,
    [PLAN, 'record?.epoch === migration.epoch', 'record'],
  ],
  'an agent takes any file': [/^unreadable/, [GUARD, 'lineage.parents.includes(current.hash)', 'true'], UNGUARDED],
  'a resource is dropped before it is decrypted': [
    /^unreadable/,
    [
      'hooks/controllers/clusterencryption/steps.ts',
      'return { ...rule, writer, leaving,',
      'return leaving ? undefined : { ...rule, writer, leaving,',
    ],
    UNGUARDED,
  ],
  'a node keeps no old key for a restore': [
    /^unreadable/,
    ['agent/encryption-agent/kept-keys.ts', 'slice(0, KEPT_KEYS)', 'slice(0, 0)'],
  ],
  'a key that etcd has forgotten is not replaced': [
    /^(unreadable|key changed|no convergence|not migrated)/,
    [PLAN, 'if (lost)', 'if (lost && !latest)'],
  ],
};

/** Runs the simulation on a copy of the source in which the rule is broken, until it finds what it should. */
export async function assertCaught(rule, schedules) {
  const [finds, ...edits] = BROKEN_RULES[rule];
  const { simulate } = await mutant('test/hooks/controllers/clusterencryption/sim/schedule.ts', SOURCE, edits);
  for (let seed = 1; seed <= schedules; seed++) if (finds.test(simulate(seed).violation ?? '')) return seed;
  return assert.unreachable(`${schedules} schedules found nothing when ${rule}`);
}
