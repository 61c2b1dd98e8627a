// A FAKE of a node's folder of records, in memory. It keeps only what `Folder` promises, so a power cut can be had in it.
const systemError = (code) => Object.assign(new Error(code), { code });
let inodes = 0;

export class FakeDisk {
  /** By folder, then by name, each file's bytes and inode. */
  folders = new Map();
  /** Awaited before each change. It may give `cut`, `torn`, `zeros`, `done` (a cut just after it), or an error's code. */
  onChange = async () => undefined;
  /** Removals that a power cut would undo. */
  #unflushed = [];

  copy() {
    const copy = new FakeDisk();
    copy.folders = new Map([...this.folders].map(([name, files]) => [name, new Map(files)]));
    return copy;
  }

  /** The same as the product's `foldersIn`. `before` is awaited ahead of each call that is not instant. */
  mount =
    (before = async () => undefined) =>
    (path) => {
      const files = () => this.folders.get(path) ?? new Map();
      const put = (name, bytes, inode = ++inodes) => {
        this.folders.set(path, files().set(name, { bytes, inode }));
      };
      const change = async (whole, part = () => undefined) => {
        await before();
        const fault = await this.onChange();
        if (fault === undefined || fault === 'done') whole();
        else if (fault !== 'cut') part(fault);
        if (fault === undefined) return;
        if (!fault.startsWith('E')) for (const undo of this.#unflushed.splice(0)) undo();
        throw systemError(fault.startsWith('E') ? fault : 'EPOWER');
      };
      const partOf = (bytes, fault) =>
        fault === 'zeros' ? Buffer.from(bytes).fill(0, 0, bytes.length >> 1) : bytes.subarray(0, bytes.length >> 1);
      const flushed = (name, bytes) => () => ((this.#unflushed = []), put(name, bytes));
      const ended = (name, offset, bytes) =>
        put(name, Buffer.concat([files().get(name).bytes.subarray(0, offset), bytes]), files().get(name).inode);
      return {
        path,
        names: () => [...files().keys()],
        read: async (names) => names.map((name) => files().get(name)?.bytes),
        stampOf: (name) => files().get(name) && `${files().get(name).inode} ${files().get(name).bytes.length}`,
        create: (name, bytes) => change(flushed(name, bytes), (fault) => put(name, partOf(bytes, fault))),
        replace: (name, bytes) => change(flushed(name, bytes)),
        append: (name, offset, bytes) =>
          change(
            () => ended(name, offset, bytes),
            (fault) => ended(name, offset, partOf(bytes, fault)),
          ),
        remove: (name) =>
          change(() => {
            const file = files().get(name);
            if (files().delete(name)) this.#unflushed.push(() => files().set(name, file));
          }),
        removeAll: () => change(() => this.folders.delete(path)),
      };
    };
}

/** Checkpoints that reach the state Secret at once. */
export function fakeCheckpoints(sequences = new Map()) {
  return { sequenceOf: (disk) => sequences.get(disk) ?? 0, note: (disk, sequence) => sequences.set(disk, sequence) };
}
