import { resolve } from 'node:path';
import { isOpenSc } from '../../agent/entry/token.ts';
import { type PluginOptions, runPlugin } from '../../agent/entry/kms-plugin.ts';
import type { UsbMatch } from '../../api/kinds/hsm-device.ts';
import { settingsOf } from '../../api/wire/agent-settings.ts';
import { warn } from '../output.ts';
import { isInside } from './node-paths.ts';

interface PluginFlags extends Omit<PluginOptions, 'settings'> {
  module?: string;
  tokenLabel?: string;
  keyLabel?: string;
  usb?: UsbMatch[];
  devicePath?: string;
  autoDiscovery?: boolean;
  slots?: boolean;
}

export async function startPlugin(flags: PluginFlags): Promise<void> {
  const { module: libraryPath, tokenLabel, keyLabel, usb, devicePath, autoDiscovery, slots, ...options } = flags;
  const onUsb = usb !== undefined || devicePath !== undefined || autoDiscovery === true || isOpenSc(libraryPath);
  const settings = settingsOf({
    deviceType: 'Generic',
    discovery: {
      slots: slots ?? !onUsb,
      usb,
      autoDiscovery,
      ...(devicePath && { devicePath: { path: devicePath } }),
    },
    pkcs11: { libraryPath, tokenLabel, keyLabel },
  });
  if (isInside(options.pinFile, options.dir))
    warn(`the API server can read ${options.pinFile}, since it mounts ${options.dir}; move the PIN out of it`);
  await runPlugin({ ...options, pinFile: resolve(options.pinFile), settings });
}
