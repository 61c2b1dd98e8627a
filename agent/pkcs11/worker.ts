// The process that loads one PKCS#11 module, so that a hang or a crash in it can be cut off.
import pkcs11 from 'pkcs11js';
import { Driver, returnCodeOf } from './driver.ts';
import { isOpenSc, isSoftHsm } from './library.ts';
import { ExplainedError, type Order, perform } from './order.ts';
import type { ModuleSource } from './worker-channel.ts';

let driver: Driver | undefined;

async function load({ library, readers }: ModuleSource): Promise<Driver> {
  const api = new pkcs11.PKCS11();
  api.load(library);
  if (isSoftHsm(library)) return new (await import('./softhsm-driver.ts')).SoftHsmDriver(api, library);
  return isOpenSc(library) ? new (await import('./opensc-driver.ts')).OpenScDriver(api, readers) : new Driver(api);
}

// Ending in the middle of a call can leave a token's files half written. So signals are ignored, and the process ends when its
// parent lets go, which it notices only between calls.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => undefined);
process.on('disconnect', () => {
  try {
    driver?.finalise();
  } finally {
    process.exit(0);
  }
});

const answer = (outcome: object): void => void process.send?.(outcome, () => undefined);

async function carryOut(order: Order): Promise<void> {
  try {
    const [library = '', readers] = process.argv.slice(2);
    driver ??= await load({ library, readers: readers?.split('\n').filter(Boolean) });
    answer({ result: await perform(driver, order) });
  } catch (error) {
    if (error instanceof ExplainedError) return answer({ code: 'CKR_DEVICE_ERROR', explanation: error.message });
    // Only the loader's message is passed on whole: it is about a file, and cannot hold a value or a PIN.
    answer({ code: returnCodeOf(error) ?? (driver || !(error instanceof Error) ? 'an unknown error' : error.message) });
  }
}

process.on('message', (order: Order) => void carryOut(order));
