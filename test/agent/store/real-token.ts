import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { Module } from '../../../agent/pkcs11/module.ts';
import { WorkerChannel } from '../../../agent/pkcs11/worker-channel.ts';
import { DEV_PIN, initialiseToken, softHsmIn } from '../../../dev/softhsm.ts';
import { scratch } from '../../suite.ts';
import { openSession } from './bench.ts';

/** Creates data objects from rows of label, value and application. */
function plantOn({ library, env }, pin, rows) {
  const program = join(import.meta.dirname, 'other-program.js');
  const input = JSON.stringify({ library, pin, rows });
  execFileSync(process.execPath, [program], { input, env: { ...process.env, ...env } });
}

async function eraseWith(module, pin) {
  const session = await openSession(module, { pin });
  await session.exclusively(async () => {
    for (const object of await module.call('find', session.handle, 'everything')) await session.destroy(object);
  });
  await module.close();
}

/** A token of a real module. `workers` lists the processes that its modules have started. */
export function realToken(source, pin) {
  const workers = [];
  const module = (options) =>
    new Module(source.library, () => {
      workers.push(new WorkerChannel({ ...source, ...options }));
      return workers.at(-1);
    });
  return { source, pin, workers, module, plant: (rows) => plantOn(source, pin, rows) };
}

/** The same token, but a closed module's process is finalised and used again, which saves most of a suite's time. */
export function withReusedWorkers(token) {
  const idle = [];
  function connect() {
    const worker = idle.pop() ?? token.workers[token.workers.push(new WorkerChannel(token.source)) - 1];
    return {
      call: (...order) => worker.call(...order),
      get alive() {
        return worker.alive;
      },
      close: () => worker.call('finalise').then(() => idle.push(worker), String),
    };
  }
  const module = () => new Module(token.source.library, connect);
  return {
    ...token,
    module,
    close: () => Promise.all(token.workers.map((worker) => worker.close())),
    erase: () => eraseWith(module(), token.pin),
  };
}

const originals = new Map();

async function newOriginal() {
  const folder = scratch();
  return { store: join(folder, 'store'), serial: await initialiseToken(softHsmIn(folder), 'test') };
}

/** A new, empty SoftHSM token. Those of one `batch` are copies of one, so they have equal serial numbers. */
export async function softHsmToken(batch = 'first') {
  if (!originals.has(batch)) originals.set(batch, newOriginal());
  const { store, serial } = await originals.get(batch);
  const folder = scratch();
  cpSync(store, join(folder, 'store'), { recursive: true });
  return { ...realToken(softHsmIn(folder), DEV_PIN), folder, serial };
}
