import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Module } from '../agent/pkcs11/module.ts';
import { type ModuleSource, WorkerChannel } from '../agent/pkcs11/worker-channel.ts';
import { setUserPin } from '../agent/pin/provision.ts';
import { Fault } from '../api/fault.ts';
import { softHsmModule } from './programs.ts';

export const DEV_PIN = 'local-stack-pin';
export const DEV_SO_PIN = 'local-stack-so-pin';

export const softHsmConf = (store: string): string =>
  `directories.tokendir = ${store}\nobjectstore.backend = file\nlog.level = ERROR\n`;

/** Gives `folder` a store and a softhsm2.conf that opens it. A store that is there is kept. */
export function softHsmIn(folder: string): ModuleSource {
  mkdirSync(join(folder, 'store'), { recursive: true });
  const conf = join(folder, 'softhsm2.conf');
  writeFileSync(conf, softHsmConf(join(folder, 'store')));
  return { library: softHsmModule(), env: { SOFTHSM2_CONF: conf } };
}

/** Initialises the module's spare slot, and resolves to the new token's serial number. */
export async function initialiseToken(source: ModuleSource, label: string, pin = DEV_PIN): Promise<string> {
  const module = new Module('SoftHSM', () => new WorkerChannel(source));
  try {
    return await module.exclusively(async () => {
      const spare = (await module.call('slots')).find(({ initialised }) => !initialised);
      if (!spare) throw new Fault('TokenFailed', 'SoftHSM lists no spare slot');
      await module.call('initToken', spare.handle, DEV_SO_PIN, label);
      await setUserPin(module, spare, DEV_SO_PIN, pin);
      return (await module.call('slot', spare.handle)).serial;
    });
  } finally {
    await module.close();
  }
}
