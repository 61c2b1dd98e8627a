// The pages, and the manifests that users copy from them and from the samples.
import { readdirSync, readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { KINDS } from '../../api/kinds/crd.ts';
import { packagePath } from '../../platform/package.ts';

const filesIn = (folder, ending) =>
  readdirSync(packagePath(folder)).flatMap((file) => (file.endsWith(ending) ? `${folder}/${file}` : []));
export const read = (path) => readFileSync(packagePath(path), 'utf8');
export const PAGES = ['README.md', ...filesIn('docs', '.md')];

export const anchorOf = (title) =>
  title
    .toLowerCase()
    .replaceAll(/[^\w -]/g, '')
    .replaceAll(' ', '-');

const blocksOf = (page) =>
  [...read(page).matchAll(/^```yaml\n(.*?)^```|<<END\n(.*?)^END/gms)].map(([, block, piped]) => block ?? piped);

export const MANIFESTS = [
  ...filesIn('config/samples', '.yaml').map((file) => ({ file, texts: [read(file)] })),
  ...PAGES.map((file) => ({ file, texts: blocksOf(file) })),
].flatMap(({ file, texts }) =>
  texts
    .flatMap((text) => parseAllDocuments(text))
    .map((document) => ({ file, errors: document.errors, manifest: document.toJS() })),
);

export const isOurs = ({ manifest }) => KINDS.some(({ resource }) => resource.kind === manifest?.kind);
