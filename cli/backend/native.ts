import { Fault } from '../../api/fault.ts';

/** The native modules are optional, so that the plugin installs on any laptop. */
export async function requireNativeModules(): Promise<void> {
  if (process.platform !== 'linux') throw new Fault('ModuleFailed', 'direct mode runs only on Linux');
  await Promise.all([import('pkcs11js'), import('koffi')]).catch(() => {
    const fix = 'install python3, make and g++, and then this package again, with --allow-scripts=pkcs11js';
    throw new Fault('ModuleFailed', `direct mode needs the PKCS#11 binding, which was not built; ${fix}`);
  });
}
