import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { onPath } from '../../../dev/programs.ts';
import { eventually, fails, scratch, suite } from '../../suite.ts';
import { openStore, read, write } from '../store/bench.ts';
import { realToken, softHsmToken } from '../store/real-token.ts';

const test = suite('the worker of a real module');
const unruly = join(scratch(), 'unruly.so');
const modules = [];

function moduleOf(token, options) {
  modules.push(token.module(options));
  return modules.at(-1);
}
const storeOn = (token, options) => openStore(moduleOf(token, options), { pin: token.pin });
const isRunning = ({ pid }) => existsSync(`/proc/${pid}`);

/** SoftHSM behind a module that misbehaves while a file of that name is there. */
async function unrulyToken() {
  const { source, pin, folder } = await softHsmToken();
  const env = { ...source.env, REAL_MODULE: source.library, MISBEHAVE: folder };
  return {
    ...realToken({ library: unruly, env }, pin),
    start: (what) => writeFileSync(join(folder, what), ''),
    stop: (what) => rmSync(join(folder, what)),
  };
}

test.before(() => {
  const source = join(import.meta.dirname, '../../fixtures/unruly-module.c');
  execFileSync('cc', ['-shared', '-fPIC', '-o', unruly, source, '-ldl']);
});
test.afterEach(() => Promise.all(modules.splice(0).map((module) => module.close())));

test('that hangs is cut off at its deadline and replaced, while another module goes on', async () => {
  const token = await unrulyToken();
  // The deadline covers a worker's start too, which a busy machine may not meet. The next worker gets the usual one.
  const options = { deadlineMs: 4000 };
  const [store, other] = [await eventually(() => storeOn(token, options)), await storeOn(await softHsmToken())];
  delete options.deadlineMs;
  token.workers.splice(0, token.workers.length - 1);
  const { data } = await write(store, 'app', { key: 'kept' });
  token.start('hang');
  let waiting = true;
  const hung = fails(write(store, 'app', { key: 'lost' }), 'TokenFailed').finally(() => (waiting = false));
  await write(other, 'app', { key: 'meanwhile' });
  assert.ok(waiting);
  assert.match((await hung).message, 'during "create" (no answer in 4 s)');
  token.stop('hang');
  assert.equal(await read(store, 'app'), data);
  assert.equal(token.workers.map(isRunning), [false, true]);
});

test('that keeps reading and never answers is cut off after ten deadlines', async () => {
  const token = await unrulyToken();
  const options = { deadlineMs: 500 };
  const store = await eventually(() => storeOn(token, options));
  delete options.deadlineMs;
  token.start('busy');
  await fails(
    store.session.exclusively(() => store.session.create('label', Buffer.of(1))),
    'TokenFailed',
    'still busy after 5 s',
  );
});

test('that crashes fails one write, and the next works', async () => {
  const token = await unrulyToken();
  const store = await storeOn(token);
  token.start('crash');
  await fails(write(store, 'app', { key: 'lost' }), 'TokenFailed', 'during "create" (the worker ended with SIGKILL)');
  token.stop('crash');
  const { data } = await write(store, 'app', { key: 'kept' });
  assert.equal(await read(store, 'app'), data);
});

test('that dies between calls is replaced unnoticed', async () => {
  const token = await softHsmToken();
  const store = await storeOn(token);
  const { data } = await write(store, 'app', { key: 'kept' });
  process.kill(token.workers[0].pid, 'SIGKILL');
  await eventually(() => !token.workers[0].alive);
  assert.equal(await read(store, 'app'), data);
});

test('outlasts the signals that stop its agent, and ends when it is let go', async () => {
  const token = await softHsmToken();
  const store = await storeOn(token);
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.kill(token.workers[0].pid, signal);
  await write(store, 'app', { key: 'kept' });
  await store.session.module.close();
  assert.equal(token.workers.map(isRunning), [false]);
  await fails(store.fetch('app'), 'TokenFailed', 'closed');
});

test('that cannot start says so, and starts once it can', async () => {
  await fails(storeOn(realToken({ library: '/no/such/module.so' })), 'ModuleFailed', /no\/such\/module.*No such file/);
  const token = await unrulyToken();
  const module = moduleOf(token);
  token.start('crash-at-start');
  await fails(openStore(module, token), 'ModuleFailed', /does not start.*check libraryPath/);
  token.stop('crash-at-start');
  assert.is((await openStore(module, token)).heads.size, 0);
});

test('never takes the empty listing of a pulled-out token for absence, and recovers when it is back', async () => {
  const token = await softHsmToken();
  const store = await storeOn(token);
  const { data } = await write(store, 'app', { key: 'kept' });
  const [name] = readdirSync(join(token.folder, 'store'));
  const [inside, outside] = [join(token.folder, 'store', name), join(token.folder, name)];
  store.changes.length = 0;
  renameSync(inside, outside);
  await fails(store.rescan(), 'TokenFailed');
  await fails(store.fetch('app'), 'NoToken');
  renameSync(outside, inside);
  await store.session.check();
  assert.equal([await read(store, 'app'), store.changes], [data, []]);
});

test.run(onPath('cc') ? undefined : 'there is no C compiler');
