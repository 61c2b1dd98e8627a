import { createReadStream } from 'node:fs';
import { textOf } from '../../platform/text.ts';
import { fileFault, tooLarge } from '../../platform/whole-file.ts';

/** A file's bytes, or for "-" standard input's. Reading stops at the limit. */
export async function readBytes(path: string, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    const source: AsyncIterable<Buffer> = path === '-' ? process.stdin : createReadStream(path);
    for await (const chunk of source) {
      chunks.push(chunk);
      length += chunk.length;
      if (length > limit) break;
    }
  } catch (error) {
    throw fileFault('read', path, error);
  }
  if (length > limit) throw tooLarge(path, limit);
  return Buffer.concat(chunks);
}

export const readText = async (path: string, limit: number): Promise<string> =>
  textOf(await readBytes(path, limit), path);
