import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import * as assert from 'uvu/assert';
import { packagePath } from '../platform/package.ts';
import { scratch } from './suite.ts';

/** Imports `entry` from a copy of the `needed` paths, in which each `[file, text, replacement]` has been applied. */
export function mutant(entry, needed, edits) {
  const copy = scratch();
  for (const path of ['package.json', ...needed]) cpSync(packagePath(path), join(copy, path), { recursive: true });
  symlinkSync(packagePath('node_modules'), join(copy, 'node_modules'));
  for (const [file, text, replacement] of edits) {
    const parts = readFileSync(join(copy, file), 'utf8').split(text);
    assert.is(parts.length, 2, `${file} no longer holds "${text}" once; break the rule where it is now`);
    writeFileSync(join(copy, file), parts.join(replacement));
  }
  return import(pathToFileURL(join(copy, entry)).href);
}
