// Suites that need daemons, which have fixed sockets and ports. Each runs its own file again in private namespaces,
// where /run, /dev/shm and the network are its own, and where everything that it started ends with it.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { onPath } from '../../dev/programs.ts';
import { scratch, suite } from '../suite.ts';

const UNSHARE = ['--mount', '--net', '--ipc', '--pid', '--fork', '--mount-proc', '--kill-child'];
const { ISOLATED_SUITE, ISOLATED_RESULTS } = process.env;

/** Why the host cannot run a suite that needs these programs and files, if it cannot. */
export function lacking(packages, ...needs) {
  const missing = needs.filter((need) => !(need.startsWith('/') ? existsSync(need) : onPath(need)));
  return missing.length > 0 ? `${missing.join(', ')} not found; on Debian, install ${packages}` : undefined;
}

export const withoutNamespaces = () =>
  lacking('util-linux, mount and iproute2', 'unshare', 'mount', 'ip') ??
  (spawnSync('unshare', [...UNSHARE, 'true']).status === 0 ? undefined : 'it needs root, to make namespaces');

export const requireIsolation = () => assert.ok(ISOLATED_SUITE, 'this may run only inside an isolated suite');

/** Hides a folder of the host's behind an empty one. Only for use inside an isolated suite. */
export function coverWithTmpfs(folder) {
  requireIsolation();
  execFileSync('mount', ['-t', 'tmpfs', 'tmpfs', folder]);
}

/** The first thing that a process of `runIsolated` does. */
export function prepareNamespaces() {
  for (const folder of ['/run', '/dev/shm']) coverWithTmpfs(folder);
  execFileSync('ip', ['link', 'set', 'lo', 'up']);
  // Otherwise each exchange with a simulated card waits for a delayed acknowledgement.
  execFileSync('ip', 'route change local 127.0.0.1 dev lo table local proto kernel scope host quickack 1'.split(' '));
}

/** Runs the file at this URL in private namespaces, and resolves to what it wrote to the file ISOLATED_RESULTS. */
export async function runIsolated(name, file, wrapper = []) {
  const results = join(scratch(), 'results');
  writeFileSync(results, '');
  const env = { ...process.env, ISOLATED_SUITE: name, ISOLATED_RESULTS: results };
  const command = [...wrapper, process.execPath, '--import', 'tsx', fileURLToPath(file)];
  await once(spawn('unshare', [...UNSHARE, ...command], { env, stdio: ['ignore', 'ignore', 'inherit'] }), 'exit');
  return readFileSync(results, 'utf8');
}

function inside(name) {
  const inner = suite(name);
  const test = (title, body) =>
    inner(title, async (context) => {
      const report = (failure) => appendFileSync(ISOLATED_RESULTS, `${JSON.stringify([title, failure])}\n`);
      await Promise.resolve()
        .then(() => body(context))
        .then(
          () => report(null),
          (error) => report(`${error.stack}\n${error.details || ''}`),
        );
    });
  inner.before(prepareNamespaces);
  function run() {
    if (name !== ISOLATED_SUITE) return;
    inner.after(() => void setImmediate(() => process.exit(0)));
    inner.run();
  }
  return Object.assign(test, inner, { run });
}

function outside(name, file, wrapper) {
  const outer = suite(name);
  let failures;
  outer.before(async () => {
    const lines = (await runIsolated(name, file, wrapper)).split('\n').filter(Boolean);
    failures = new Map(lines.map((line) => JSON.parse(line)));
  });
  const test = (title) =>
    outer(title, () => {
      if (failures.get(title) !== null) throw new Error(failures.get(title) ?? 'the suite ended before this test');
    });
  const hooks = Object.fromEntries(
    ['before', 'after', 'beforeEach', 'afterEach'].map((hook) => [hook, () => undefined]),
  );
  return Object.assign(test, hooks, { run: (missing) => outer.run(missing ?? withoutNamespaces()) });
}

/** Like `suite`, for the file at the URL `file`. `wrapper` is a command that its process is started under. */
export const isolatedSuite = (name, file, wrapper = []) =>
  ISOLATED_SUITE ? inside(name) : outside(name, file, wrapper);
