import { ftruncateSync, writeSync } from 'node:fs';
import koffi from 'koffi';

let descriptor: number | undefined;

/** OpenSC ignores a reader whose name contains the text, and has no way to quote a quote or a backslash. */
const fragmentOf = (reader: string): string => reader.split(/["\\]/).at(-1) ?? reader;

/**
 * Replaces the host's opensc.conf for this process, from the next C_Initialize. The host's may turn on a file cache,
 * which takes one Pico HSM for another, and a new object for the one that had its file id before.
 */
export function configureOpenSc(own: string[], others: string[]): void {
  const ignored = others.map(fragmentOf).filter((fragment) => !own.some((reader) => reader.includes(fragment)));
  const readers = ignored.length > 0 ? `ignored_readers = "${ignored.join('", "')}";` : '';
  // A file in memory, since a Pod or a systemd unit may have no folder to write to.
  descriptor ??= Number(koffi.load(null).func('int memfd_create(const char *, uint)')('opensc.conf', 0));
  ftruncateSync(descriptor);
  writeSync(descriptor, `app default {\n${readers}\nframework pkcs15 {\nuse_file_caching = no;\n}\n}\n`, 0);
  process.env['OPENSC_CONF'] = `/proc/self/fd/${descriptor}`;
}
