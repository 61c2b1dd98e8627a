// pcscd drives only the USB ids on libccid's list. Before libccid 1.8, that lacks those of current Pico HSM firmware.
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { Fault } from '../../api/fault.ts';
import { fileFault } from '../../platform/whole-file.ts';
import type { UsbDevice } from './usb.ts';

const DRIVER_FOLDERS = ['/usr/lib/pcsc/drivers', '/usr/lib64/pcsc/drivers', '/usr/local/lib/pcsc/drivers'];
const PICO_HSM_IDS = new Set(['2e8a:10fd', 'feff:fcfd']);

/** As in `2e8a:10fd`. */
export const usbIdOf = ({ vendorId, productId }: Pick<UsbDevice, 'vendorId' | 'productId'>): string =>
  [vendorId, productId].map((id) => Number.parseInt(id, 16).toString(16).padStart(4, '0')).join(':');

const arrayAt = (key: string): RegExp => new RegExp(`(<key>${key}</key>\\s*<array>)(.*?)(?=\\s*</array>)`, 's');

/** libccid's Info.plist, in which the three arrays of vendors, products and names run in step. */
export class LibccidList {
  readonly path: string;
  readonly #text: string;
  readonly #ids: string[];

  /** Nothing, where libccid is not installed. */
  static find(): LibccidList | undefined {
    const chosen = process.env['PCSCLITE_HP_DROPDIR'];
    const path = (chosen ? [chosen] : DRIVER_FOLDERS)
      .map((folder) => join(folder, 'ifd-ccid.bundle/Contents/Info.plist'))
      .find((each) => existsSync(each));
    return path === undefined ? undefined : new LibccidList(realpathSync(path));
  }

  private constructor(path: string) {
    this.path = path;
    try {
      // Every byte is kept as it is, whatever the encoding of a reader's name.
      this.#text = readFileSync(path, 'latin1');
    } catch (error) {
      throw fileFault('read', path, error);
    }
    const [vendors, products, names] = [
      this.#values('ifdVendorID'),
      this.#values('ifdProductID'),
      this.#values('ifdFriendlyName'),
    ];
    if (vendors.length === 0 || vendors.length !== products.length || vendors.length !== names.length) {
      const counts = `${vendors.length} vendors, ${products.length} products and ${names.length} names`;
      throw new Fault('ModuleFailed', `libccid's list ${path} is damaged: it has ${counts}; install libccid again`);
    }
    this.#ids = vendors.map((vendorId, at) => usbIdOf({ vendorId, productId: products[at] ?? '' }));
  }

  lacking(ids: string[]): string[] {
    return [...new Set(ids)].filter((id) => !this.#ids.includes(id));
  }

  /** The file's content, with those of these ids that it lacks. */
  including(ids: string[]): Buffer {
    const added = this.lacking(ids);
    const columns = {
      ifdVendorID: added.map((id) => `0x${id.slice(0, 4).toUpperCase()}`),
      ifdProductID: added.map((id) => `0x${id.slice(5).toUpperCase()}`),
      // A reader's name begins with this, and is cut at 64 characters before its serial number is read.
      ifdFriendlyName: added.map((id) => (PICO_HSM_IDS.has(id) ? 'Pico HSM' : 'USB token')),
    };
    let text = this.#text;
    for (const [key, values] of Object.entries(columns))
      text = text.replace(arrayAt(key), `$&${values.map((value) => `\n\t\t<string>${value}</string>`).join('')}`);
    return Buffer.from(text, 'latin1');
  }

  #values(key: string): string[] {
    const body =
      arrayAt(key)
        .exec(this.#text)?.[2]
        ?.replaceAll(/<!--.*?-->/gs, '') ?? '';
    return [...body.matchAll(/<string>(.*?)<\/string>/g)].map(([, value = '']) => value);
  }
}
