import { Dice, seeded } from '../../../../seeded.ts';
import { Cluster, FIRST_FILES, RESOURCES, Violation } from './cluster.ts';

const STEPS = 700;
const TYPES = ['identity', 'aescbc', 'aesgcm', 'secretbox', 'kms', 'kms'];

const topId = ({ keys }) => keys[0]?.id ?? 0;
const highestOn = ({ nodes }) =>
  Math.max(
    0,
    ...nodes.flatMap(({ files }) => [...`${files.get('config')}`.matchAll(/name: "(\d+)/g)].map(([, id]) => +id)),
  );

/** What can happen, each with its weight. */
function actionsOf(cluster, { random, below, chance, pick }, count) {
  const stale = 0.3 * random() ** 2;
  const past = (reach) => cluster.history.at(-1 - below(Math.min(reach, cluster.history.length)));
  const seen = () => (chance(stale) ? past(pick([5, 40, 200])) : cluster.etcd);
  const present = () => pick(cluster.nodes.filter(({ away }) => !away));
  const deliver = (write) => write && (chance(stale) ? cluster.pending.push(write) : write());
  const changeSpec = (change) => cluster.put({ spec: { ...cluster.etcd.spec, ...change } });

  function restore() {
    const snapshot = past(300);
    // Older keys than that are no longer kept.
    if (highestOn(cluster) - topId(snapshot) > 7) return;
    const asDocumented = chance(0.7) || cluster.unreadable(snapshot.objects);
    if (!asDocumented) [cluster.history, cluster.pending] = [[], []];
    // The state Secret has a new version, so a page that was under way is not recorded.
    cluster.history.push({ ...snapshot, state: { ...snapshot.state } });
    for (const node of cluster.nodes) {
      if (asDocumented && node.files.has('restore')) node.files.set('config', node.files.get('restore'));
      node.loaded = undefined;
    }
    count('restores');
  }

  const ordinary = [
    [
      22,
      () => {
        const { planned, writes } = cluster.hook(seen);
        for (const write of writes) if (!chance(0.05)) deliver(write);
        if (planned.next?.lineage.parents.length > 1) count('merges');
        if (planned.next?.lineage.migrated.length > 0) count('trims');
        if (planned.newKey) count(planned.newKey.internalReason.replace(/-\d+/, ''));
      },
    ],
    [
      36,
      () => {
        const node = present();
        if (chance(0.1)) node.writesLeft = pick([0, 1, 2]);
        const report = cluster.agent(node, seen().config);
        if (!chance(0.1)) report?.();
      },
    ],
    [22, () => present().load()],
    [14, () => cluster.running().length > 0 && deliver(cluster.migrate(pick(cluster.running())))],
    [
      5,
      () =>
        cluster.running().length > 0 && cluster.write(pick(cluster.running()), `${pick(RESOURCES)}/${pick('abcde')}`),
    ],
    [2, () => cluster.pending.splice(below(cluster.pending.length), 1)[0]?.()],
    [3, () => Object.assign(pick(cluster.nodes), { away: false, pluginRuns: true })],
    [1, () => changeSpec({ rotationReason: `${random()}` })],
    [0.6, () => changeSpec({ type: pick(TYPES) })],
    [0.8, () => changeSpec({ resources: pick([RESOURCES, ['secrets'], ['configmaps']]) })],
  ];
  const mishaps = [
    [1, () => (present().loaded = undefined)],
    [
      0.3,
      () => cluster.nodes.length > 1 && Object.assign(pick(cluster.nodes.slice(1)), { away: true, loaded: undefined }),
    ],
    [0.3, () => (present().pluginRuns = false)],
    [0.3, () => (cluster.now = new Date(cluster.now.getTime() + 8 * 86_400_000))],
    [0.6, () => cluster.put({ config: {} })],
    [0.2, () => cluster.put({ state: {} })],
    [0.2, () => cluster.put({ keys: cluster.etcd.keys.toSpliced(pick([0, 0, 1]), 1) })],
    [0.05, () => cluster.nodes.length < 4 && cluster.join(pick(cluster.nodes).files)],
    [0.2, restore],
  ];
  // Each schedule has its own few kinds of mishap. With all of them at once, no rotation would get far.
  return [...ordinary, ...mishaps.filter(() => chance(0.45))];
}

/** With every fault repaired and nothing late, it must come to rest, with everything as the spec says. */
function heal(cluster) {
  for (const node of cluster.nodes) Object.assign(node, { away: false, pluginRuns: true });
  cluster.put({ spec: { ...cluster.etcd.spec, resources: [...new Set(['secrets', ...cluster.etcd.spec.resources])] } });
  for (let round = 0; round < 150; round++) {
    for (const node of cluster.nodes) {
      node.load();
      cluster.agent(node)();
      cluster.check();
    }
    const { planned, writes } = cluster.hook();
    const { next, newKey, waiting, migrate } = planned;
    if (!(next ?? newKey ?? waiting ?? migrate)) return cluster.checkAtRest();
    for (const write of [...writes, cluster.migrate(cluster.nodes[0])]) write?.();
  }
  throw new Violation(`no convergence: ${cluster.hook().planned.waiting?.[0].message}`);
}

/** Runs one schedule, and gives what it reached and the first violation, if any. */
export function simulate(seed) {
  const dice = new Dice(seeded(seed));
  const { pick, random } = dice;
  const spec = { type: pick(TYPES.slice(1)), resources: pick([RESOURCES, ['secrets']]) };
  const cluster = new Cluster(pick([1, 2, 2, 3]), pick(FIRST_FILES), spec);
  for (const resource of RESOURCES) for (const name of 'xyz') cluster.write(cluster.nodes[0], `${resource}/${name}`);
  const reached = {};
  const actions = actionsOf(cluster, dice, (what) => (reached[what] = (reached[what] ?? 0) + 1));
  const total = actions.reduce((sum, [weight]) => sum + weight, 0);
  let step = 0;
  try {
    for (; step < STEPS; step++) {
      let mark = random() * total;
      actions.find(([weight]) => (mark -= weight) < 0)?.[1]();
      cluster.check();
    }
    heal(cluster);
  } catch (error) {
    if (!(error instanceof Violation)) throw error;
    return { seed, reached, violation: `${error.message} (seed ${seed}, step ${step})` };
  }
  return { seed, reached, file: `${cluster.nodes[0].loaded}` };
}

export const simulateAll = (count) => Array.from({ length: count }, (_, at) => simulate(at + 1));
