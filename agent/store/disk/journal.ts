import * as z from 'zod';
import { parseJson } from '../../../api/fault.ts';
import type { DataKey } from '../data-key.ts';

const MAC_LENGTH = 22;

const Start = z.object({
  format: z.literal(1, 'it was written by a newer release'),
  disk: z.string(),
  sequence: z.int(),
  files: z.array(z.string()),
});

/**
 * Which files a disk should have. Each line is `MAC TEXT`, and the MAC also covers the line before. The first text is
 * JSON that lists the files. Each further one is `+NAME` or `-NAME`, and raises the sequence by one.
 */
export class Journal {
  /** Random, and new with each folder. */
  disk = '';
  sequence = 0;
  files = new Set<string>();
  /** Lines after the first. */
  changes = 0;
  /** Where the next line begins. */
  length = 0;
  readonly #key: DataKey;
  #mac = '';

  constructor(key: DataKey) {
    this.#key = key;
  }

  /** Takes in a file up to its first wrong line, and says whether it had none. A crash may have torn the last. */
  read(bytes: Buffer): boolean {
    const lines = bytes.toString('latin1').split('\n').slice(0, -1);
    // After a power cut, a part of the last write may read as zeros.
    if (lines.length > 1 && lines.at(-1)?.includes('\0')) lines.pop();
    for (const line of lines) {
      const text = line.slice(MAC_LENGTH + 1);
      if (this.lineOf(text).toString('latin1') !== `${line}\n`) return false;
      this.apply(text);
    }
    return lines.length > 0;
  }

  lineOf(text: string): Buffer {
    return Buffer.from(`${this.#macOf(text)} ${text}\n`, 'latin1');
  }

  /** Call it once the text's line is on the disk. */
  apply(text: string): void {
    if (this.length === 0) {
      const { disk, sequence, files } = parseJson(Start, text, "the records' journal");
      Object.assign(this, { disk, sequence, files: new Set(files) });
    } else {
      this.files[text.startsWith('+') ? 'add' : 'delete'](text.slice(1));
      this.sequence++;
      this.changes++;
    }
    this.#mac = this.#macOf(text);
    this.length += MAC_LENGTH + text.length + 2;
  }

  #macOf(text: string): string {
    return this.#key.mac(`journal ${this.#mac} ${text}`).toString('base64url').slice(0, MAC_LENGTH);
  }
}

export const startOf = (disk: string, sequence: number, files: Iterable<string>): string =>
  JSON.stringify({ format: 1, disk, sequence, files: [...files] } satisfies z.infer<typeof Start>);
