import { readFileSync } from 'node:fs';
import { extname, join } from 'node:path';

// Bundled, this file is in dist/chunks/.
const ROOT = join(import.meta.dirname, extname(import.meta.filename) === '.js' ? '../..' : '..');

/** A file that is shipped with the package. */
export const packagePath = (...parts: string[]): string => join(ROOT, ...parts);

export const version = (): string =>
  /"version": "(.*?)"/.exec(readFileSync(packagePath('package.json'), 'utf8'))?.[1] ?? '';
