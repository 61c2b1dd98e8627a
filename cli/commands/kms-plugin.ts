import { type Command, InvalidArgumentError, Option } from '@commander-js/extra-typings';
import type { UsbMatch } from '../../api/kinds/hsm-device.ts';
import { DEFAULT_PIN_FILE, RECORDS_DIR } from '../../api/names.ts';
import { dirOption } from '../encryption/node-paths.ts';

export function usbMatch(text: string, earlier: UsbMatch[] = []): UsbMatch[] {
  const [, vendorId, productId = '', serialNumber] =
    /^((?:0x)?[0-9a-f]{0,4}):((?:0x)?[0-9a-f]{0,4})(?::(.*))?$/i.exec(text) ?? [];
  if (vendorId === undefined) throw new InvalidArgumentError('Write it as 20a0:4230, or as 20a0:4230:SERIAL.');
  return [...earlier, { vendorId, productId, serialNumber }];
}

export function addKmsPlugin(program: Command): void {
  program
    .command('kms-plugin')
    .description("serve a control-plane node's key-encryption keys to its API server, as KMS v2")
    .addOption(dirOption())
    .option('--module <library>', 'the PKCS#11 module; the default is OpenSC')
    .option('--pin-file <file>', "the PIN; its folder is shared with the node's agent", DEFAULT_PIN_FILE)
    .option('--token-label <label>', 'take only tokens with this label')
    .option('--key-label <label>', "the HSMDevice's pkcs11.keyLabel")
    .option('--records <folder>', "where the node's agent keeps records, under `storage: node`", RECORDS_DIR)
    .addOption(
      new Option('--slots', 'take every token that the module lists; the default for any module but OpenSC').conflicts([
        'usb',
        'devicePath',
        'autoDiscovery',
      ]),
    )
    .option('--usb <vendor:product[:serial]>', 'take this USB device; may be repeated', usbMatch)
    .option('--device-path <glob>', 'take the devices behind these device nodes')
    .option('--auto-discovery', 'take every known HSM on USB; the default for OpenSC')
    .option('--host-dev <folder>', "where the host's /dev is mounted", '/host/dev')
    .option('--usb-nodes <folder>', 'where pcscd looks for USB devices', '/dev/bus/usb')
    .option('--pcscd-run <folder>', "pcscd's folder", '/run/pcscd')
    .option('--claim-folder <folder>', "the folder in which the node's agents claim USB devices", '/run/hsm-secrets')
    .action(async (options) => (await import('../encryption/start-plugin.ts')).startPlugin(options));
}
