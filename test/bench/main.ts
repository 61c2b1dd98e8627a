// npm run bench -- [--runs N] [--count N] [--idle SECONDS] [--bystanders N] [--measures A,B] [product floor eso release upstream slow pool noisy cards certificates plugin disk]
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { installPrograms, metacontrollerPath } from '../../dev/programs.ts';
import { runIsolated, withoutNamespaces } from '../devices/isolated.ts';
import { CHIPS, withoutRig } from '../devices/pico-rig.ts';
import { withoutUmockdev } from '../devices/usb-testbed.ts';
import { Stack } from '../e2e/stack.ts';
import { certificateRates } from './certificates.ts';
import { ExternalSecrets, Floor, LastRelease, Product } from './contenders.ts';
import { growingDisk } from './disk.ts';
import { acrossRuns } from './figures.ts';
import { kmsEvents } from './kms.ts';
import { noisyNamespace } from './noisy.ts';
import { commandTimes } from './plugin.ts';
import { delivery, failover } from './pool.ts';
import { MEASURES, Scale } from './scale.ts';
import { slowToken } from './slow.ts';
import { measureUpstream, UPSTREAM_COUNT } from './upstream.ts';

const CONTENDERS = { product: Product, floor: Floor, eso: ExternalSecrets, release: LastRelease };
const NEEDS = {
  eso: ['ESO_BIN', 'ESO_CRDS'],
  release: ['RELEASE_BUILD'],
  upstream: ['UPSTREAM_BIN', 'UPSTREAM_CRDS'],
  cards: ['PICO_HSM_BIN'],
  certificates: ['CERT_MANAGER_BIN', 'CERT_MANAGER_CRDS'],
};
const RUNS = [
  ...Object.keys(CONTENDERS),
  'upstream',
  'slow',
  'pool',
  'noisy',
  'cards',
  'certificates',
  'plugin',
  'disk',
];
const text = (usual) => ({ type: 'string', default: `${usual}` });
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { runs: text(1), count: text(10_000), idle: text(300), bystanders: text(0), measures: text(MEASURES) },
});
const [runs, count, idle, bystanders] = [values.runs, values.count, values.idle, values.bystanders].map(Number);
const options = { count, idle, bystanders, measures: values.measures.split(',').filter(Boolean) };
const lacking = (name) => NEEDS[name]?.filter((variable) => !process.env[variable]) ?? [];
const chosen = positionals.length > 0 ? positionals : RUNS.filter((name) => lacking(name).length === 0);

const refusal =
  (!metacontrollerPath() && 'the benchmark needs the real Metacontroller; name it in METACONTROLLER_BIN') ||
  (chosen.some((name) => !RUNS.includes(name)) && `choose among ${RUNS.join(', ')}`) ||
  (chosen.flatMap(lacking).length > 0 && `set ${chosen.flatMap(lacking).join(' and ')}; see docs/performance.md`) ||
  (chosen.includes('cards') && (withoutRig(CHIPS.firmware) ?? withoutUmockdev() ?? withoutNamespaces())) ||
  (options.measures.some((name) => !MEASURES.includes(name)) && `--measures are among ${MEASURES.join()}`) ||
  (!(runs >= 1 && count >= 1 && idle >= 1 && bystanders >= 0) &&
    '--runs, --count, --idle and --bystanders are numbers');
if (refusal) {
  console.error(refusal);
  process.exit(2);
}

function print(title, columns) {
  const measures = new Set(Object.values(columns).flatMap((figures) => Object.keys(figures)));
  const rows = [
    [title, ...Object.keys(columns)],
    ['---', ...Object.keys(columns).map(() => '---')],
    ...[...measures].map((measure) => [measure, ...Object.values(columns).map((figures) => figures[measure] ?? '')]),
  ];
  if (measures.size > 0) console.log(`\n${rows.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}`);
}

console.log(`${cpus().length} cores of ${cpus()[0].model}, Node.js ${process.version}`);

/** Prints a table. `measure` gives its columns, once for each run. */
async function report(title, measure) {
  const all = [];
  for (let run = 0; run < runs; run++) all.push(await measure());
  const merged = Object.keys(all[0]).map((name) => [name, acrossRuns(all.map((columns) => columns[name]))]);
  print(title, Object.fromEntries(merged));
}

const onStack = (layout, measure) => async () => {
  const stack = await new Stack().start(layout);
  try {
    return await measure(stack);
  } finally {
    await stack.stop();
  }
};
const THREE = { nodes: 3, tokens: 3 };

await report(`${count} Secrets, beside ${bystanders} others`, async () => {
  const columns = {};
  for (const contender of chosen.flatMap((name) => (name in CONTENDERS ? new CONTENDERS[name]() : [])))
    columns[contender.name] = await new Scale(contender, options).run();
  return columns;
});

if (chosen.includes('upstream')) {
  const few = { count: UPSTREAM_COUNT, idle: Math.min(idle, 60), bystanders: 0, measures: ['changes', 'idle'] };
  await report(`${few.count} Secrets`, async () => ({
    'hsm-secrets': await new Scale(new Product(), few).run(),
    upstream: measureUpstream(few),
  }));
}

if (chosen.includes('slow'))
  await report('A token that takes 200 ms a call', async () => {
    const product = new Product();
    try {
      await product.start();
      product.release();
      return { 'hsm-secrets': await slowToken(product) };
    } finally {
      await product.stop();
    }
  });

if (chosen.includes('pool'))
  await report(
    'Three nodes',
    onStack(THREE, async (stack) => ({
      'hsm-secrets': { ...(await delivery(stack)), ...(await kmsEvents(stack)), ...(await failover(stack)) },
    })),
  );
if (chosen.includes('noisy')) await report('Median / p99, ms', onStack(THREE, noisyNamespace));
if (chosen.includes('certificates')) await report('Signing', onStack({}, certificateRates));
if (chosen.includes('plugin'))
  await report(
    'From start to exit',
    onStack({}, async (stack) => ({ Median: await commandTimes(stack) })),
  );

if (chosen.includes('disk')) print('Records on a node', await growingDisk([count, 10 * count], runs));

if (chosen.includes('cards')) {
  // Their own network reaches no package.
  installPrograms();
  await report("The Pico HSM's firmware", async () => {
    const figures = await runIsolated('cards', new URL('cards.ts', import.meta.url));
    if (!figures) throw new Error('the benchmark of cards failed');
    return JSON.parse(figures);
  });
}
