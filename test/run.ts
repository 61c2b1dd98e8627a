// Runs each named folder or file under test/, in two lanes, and ends with "N passed, N failed".
// Files that may start a local stack take turns in the first lane, each in a process of its own. The others share a
// process per name given, which saves loading the source again. They run in the second lane at a lower priority, and
// in both once no stack is left. Then come the files of a lone card, which mostly wait, each in a process of its own.
// uvu itself exits 0 when nothing ran or a suite's hook threw, so its totals are checked here.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { stripVTControlCharacters } from 'node:util';

const STACK_FOLDERS = new Set(['chaos', 'devices', 'e2e', 'kubelet', 'package', 'servers', 'slow', 'worst-day']);
const BATCH = [process.execPath, '--import', 'tsx', join(import.meta.dirname, 'batch.ts')];
const EXIT_MS = Number(process.env.TEST_EXIT_MS ?? 20_000);
const END_OF_FILE = /^ {2}Duration: .*\n\n/m;

const nameOf = (path) => relative(join(import.meta.dirname, '..'), path);
const foldersOf = (file) => relative(import.meta.dirname, file).split('/');
const needsStack = (file) => foldersOf(file).some((folder) => STACK_FOLDERS.has(folder));

let passed = 0;
let failed = 0;
const troubles = [];

function fail(path, why, count = 1) {
  failed += count;
  troubles.push(`${nameOf(path)} ${why}`);
}

function filesOf(target) {
  const path = resolve(import.meta.dirname, target.replace(/^test\//, ''));
  if (existsSync(path) && path.endsWith('.ts')) return [path];
  const names = existsSync(path) ? readdirSync(path, { recursive: true }) : [];
  const files = names.filter((name) => name.endsWith('.test.ts')).map((name) => join(path, name));
  if (files.length === 0) fail(path, 'has no test file');
  return files.toSorted();
}

function tally(file, output) {
  const plain = stripVTControlCharacters(output);
  const totals = /^ {2}Total: +(\d+)\n {2}Passed: +(\d+)\n {2}Skipped: +(\d+)$/m.exec(plain);
  if (!totals) return fail(file, 'ended before its tests did');
  const [total, good, skipped] = totals.slice(1).map(Number);
  passed += good;
  // CI may keep only the end of the output, so the causes are repeated there.
  const causes = plain.match(/^ +FAIL .*(\n(?! +FAIL | {2}Total:).*){0,20}/gm) ?? [];
  if (good < total) fail(file, [`failed ${total - good} of ${total}`, ...causes].join('\n').trimEnd(), total - good);
  else if (total + skipped === 0 && !process.env.ONLY) fail(file, 'ran no test');
}

// A file that two names cover runs once.
const taken = new Set();
const targets = process.argv
  .slice(2)
  .map((name) => filesOf(name).filter((file) => !taken.has(file) && taken.add(file)));
const singles = targets.flatMap((files) => files.filter(needsStack).map((file) => [file]));
const cards = singles.filter(([file]) => foldersOf(file).join('/').startsWith('devices/pico-'));
const stacks = singles.filter((batch) => !cards.includes(batch));
const others = targets.map((files) => files.filter((file) => !needsStack(file))).filter((files) => files.length > 0);
const live = targets.flat().length === 1;

// An interrupted run still prints what its files have said so far, which shows the one that hung.
const children = new Set();
let interrupted = false;
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => {
    interrupted = true;
    for (const child of children) child.kill(signal);
  });
}

/** Runs files in one process. If one of them ends it, this resolves to those that had no turn. */
async function runBatch(files) {
  const [command, ...args] = [...(needsStack(files[0]) ? [] : ['nice', '-n', '5']), ...BATCH, ...files];
  const env = { ...process.env, FORCE_COLOR: '1' };
  const child = spawn(command, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
  children.add(child);
  const left = [...files];
  let output = '';
  let errors = '';
  let since = performance.now();
  let lingering;

  function endFile(length) {
    const [file, own] = [left.shift(), output.slice(0, length)];
    const seconds = ((performance.now() - since) / 1000).toFixed(1);
    if (!live) process.stdout.write(`── ${nameOf(file)} (${seconds} s)\n${errors}${own}`);
    [output, errors, since] = [output.slice(length), '', performance.now()];
    tally(file, own);
  }

  child.stderr.setEncoding('utf8').on('data', (text) => (live ? process.stderr.write(text) : (errors += text)));
  child.stdout.setEncoding('utf8').on('data', (text) => {
    if (live) process.stdout.write(text);
    output += text;
    for (let end; left.length > 0 && (end = END_OF_FILE.exec(output));) endFile(end.index + end[0].length);
    if (left.length === 0) lingering ??= setTimeout(() => child.kill('SIGKILL'), EXIT_MS);
  });

  const closed = once(child, 'close');
  const [code] = await once(child, 'exit');
  // A process that a test left behind may hold the pipes open.
  const abandon = setTimeout(() => [child.stdout, child.stderr].map((pipe) => pipe.destroy()), 2000);
  await closed;
  for (const timer of [abandon, lingering]) clearTimeout(timer);
  children.delete(child);

  if (left.length > 0) {
    output += '\n';
    endFile(output.length);
    return left;
  }
  if (!live) process.stdout.write(errors + output);
  const earlier = files.length > 1 ? ', or a file before it in the same process,' : '';
  if (code !== 0) fail(`${files.at(-1)}${earlier}`, child.killed ? 'left something running' : 'did not end cleanly');
  return [];
}

async function lane(...queues) {
  for (const queue of queues) {
    while (queue.length > 0) {
      if (interrupted) return;
      const left = await runBatch(queue.shift());
      if (left.length > 0) queue.unshift(left);
    }
  }
}

await Promise.all([lane(stacks, others, cards), lane(others, cards)]);
for (const trouble of troubles) console.log(trouble);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed === 0 && passed > 0 && !interrupted ? 0 : 1;
