import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { packagePath } from '../platform/package.ts';
import { BUNDLE } from '../scripts/bundle.ts';

/** Files are named by their content, so these are the ones in dist/, unless it is stale. */
const { outputs } = buildSync({ ...BUNDLE, write: false, metafile: true }).metafile;

/** By source file, the file in dist/ that a command or an `import()` of it starts with. */
export const ENTRIES = Object.fromEntries(
  Object.entries(outputs).flatMap(([file, { entryPoint }]) => (entryPoint ? [[entryPoint, packagePath(file)]] : [])),
);

/** The npm packages whose code is in these scripts, bundled or not. */
export function packagesIn(urls) {
  const files = urls.filter((url) => url.startsWith('file:')).map((url) => relative(packagePath(), fileURLToPath(url)));
  const sources = files.flatMap((file) => (file.startsWith('dist/') ? Object.keys(outputs[file].inputs) : file));
  return [...new Set(sources.join('\n').match(/(?<=node_modules\/)(@[^/]+\/)?[^/]+/g))].toSorted();
}
