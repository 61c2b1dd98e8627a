// fs.watch reports only to the event loop, and listing a folder of 10,000 objects takes longer than the write itself.
import { readdirSync, readSync } from 'node:fs';
import koffi from 'koffi';

const IN_NONBLOCK = 0o4000;
const IN_CREATE = 0x100;
/** A `struct inotify_event` ends with the length of its name, and then the padded name. */
const HEADER_BYTES = 16;
const libc = koffi.load(null);
const onLinux = process.platform === 'linux';
const inotify = onLinux ? Number(libc.func('int inotify_init1(int)')(IN_NONBLOCK)) : -1;
const addWatch = inotify < 0 ? undefined : libc.func('int inotify_add_watch(int, const char *, uint)');
const events = Buffer.alloc(4096);

function drain(): string[] {
  const names: string[] = [];
  for (;;) {
    let length: number;
    try {
      length = readSync(inotify, events);
    } catch {
      return names;
    }
    for (let at = HEADER_BYTES; at <= length; at += events.readUInt32LE(at - 4) + HEADER_BYTES)
      names.push(events.toString('utf8', at, at + events.readUInt32LE(at - 4)).replaceAll('\0', ''));
  }
}

/** Gives a function that names the files created in a folder since this call, and perhaps some of other folders. */
export function noteNewFiles(folder: string): () => string[] {
  if (addWatch && addWatch(inotify, folder, IN_CREATE) >= 0) {
    drain();
    return drain;
  }
  // A busy node runs out of watches.
  const before = new Set(readdirSync(folder));
  return () => readdirSync(folder).filter((name) => !before.has(name));
}
