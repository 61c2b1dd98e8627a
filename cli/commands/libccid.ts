import { type Command, Option } from '@commander-js/extra-typings';
import { emit } from '../output.ts';
import { usbMatch } from './kms-plugin.ts';

export function addLibccid(program: Command): void {
  program
    .command('libccid')
    .description("say whether this machine's libccid knows the HSMs that are plugged in")
    .option('--usb <vendor:product[:serial]>', 'also this USB device; may be repeated', usbMatch)
    .option('--add', "as root, add every known HSM to libccid's list", false)
    .addOption(
      new Option('--own-pcscd', 'check for the KMS plugin on USB, which gives its own pcscd the ids that are missing')
        .default(false)
        .conflicts('add'),
    )
    .action(async ({ usb = [], add, ownPcscd }) => {
      const { addToLibccid, checkLibccid, checkOwnPcscd } = await import('../doctor/libccid.ts');
      const run = add ? addToLibccid : ownPcscd ? checkOwnPcscd : checkLibccid;
      await emit(`${await run(usb)}\n`);
    });
}
