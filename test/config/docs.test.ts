import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Ajv } from 'ajv';
import * as assert from 'uvu/assert';
import { KINDS } from '../../api/kinds/crd.ts';
import { packagePath } from '../../platform/package.ts';
import { plugin } from '../command.ts';
import { suite } from '../suite.ts';
import { anchorOf, isOurs, MANIFESTS, PAGES, read } from './written.ts';

const test = suite('the docs and the samples');

function complaintAbout(manifest) {
  const [ajv, [group, version]] = [new Ajv({ formats: { cidr: true } }), manifest.apiVersion.split('/')];
  const schema = JSON.parse(read(`config/schemas/${group}/${manifest.kind.toLowerCase()}_${version}.json`));
  return ajv.validate(schema, manifest) ? undefined : ajv.errorsText();
}

test('all of their YAML parses', () => {
  assert.equal(
    MANIFESTS.flatMap(({ file, errors }) => errors.map(({ message }) => `${file}: ${message}`)),
    [],
  );
});

test('each manifest is valid by its JSON Schema, and is not with a misspelt field', () => {
  for (const { file, manifest } of MANIFESTS.filter(isOurs)) {
    assert.is(complaintAbout(manifest), undefined, file);
    assert.ok(complaintAbout({ ...manifest, spec: { ...manifest.spec, hsmpath: 'db' } }), file);
  }
});

test('each kind that users write has an example', () => {
  const shown = new Set(MANIFESTS.map(({ manifest }) => manifest?.kind));
  assert.equal(
    KINDS.map(({ resource }) => resource.kind).filter((kind) => !shown.has(kind)),
    ['HSMPool'],
  );
});

const proseOf = (page) => read(page).replaceAll(/^```.*?^```/gms, '');
const anchorsOf = (page) => [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) => anchorOf(title));

test('each link leads to a file and a heading, and the README to every page', () => {
  const links = PAGES.flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
      page,
      file: path ? join(dirname(page), path) : page,
      anchor,
    })),
  );
  assert.equal(
    links.filter(({ file, anchor }) => !existsSync(packagePath(file)) || (anchor && !anchorsOf(file).includes(anchor))),
    [],
  );
  assert.equal(
    PAGES.slice(1).filter((file) => !links.some((link) => link.page === 'README.md' && link.file === file)),
    [],
  );
});

test('each kind has a page, in the order example, spec, working with it, status', () => {
  for (const { resource } of KINDS) {
    const titles = proseOf(`docs/${resource.kind.toLowerCase()}.md`).match(/^##? .*$/gm);
    assert.equal(titles, [`# ${resource.kind}`, '## Example', '## Spec', '## Working with it', '## Status']);
  }
});

const quotedIn = (text) => [...text.matchAll(/`([^`]+)`/g)].map(([, quoted]) => quoted);

test('each reason, condition and phase that a Status section names is in the source', () => {
  const source = ['api', 'hooks']
    .flatMap((folder) => readdirSync(packagePath(folder), { recursive: true }).map((file) => `${folder}/${file}`))
    .filter((file) => file.endsWith('.ts'))
    .map((file) => read(file));
  const words = new Set(source.join('\n').match(/\w+/g));
  const named = PAGES.flatMap((page) => quotedIn(proseOf(page).split('\n## Status\n')[1] ?? ''));
  assert.ok(named.includes('InSync'));
  assert.equal(
    named.filter((name) => /^[A-Z]\w+$/.test(name) && !words.has(name)),
    [],
  );
});

test('each path of the repository that a page names exists', () => {
  const paths = PAGES.flatMap(
    (page) =>
      read(page).match(
        /(?<=[\s`])(agent|api|cli|config|dev|hooks|metacontroller|platform|scripts|test)\/[\w./-]*\w/g,
      ) ?? [],
  );
  assert.ok(paths.includes('config/samples/hsmsecret.yaml'));
  // test/run.ts takes paths below its own folder.
  assert.equal(
    paths.filter((path) => !existsSync(packagePath(path)) && !existsSync(packagePath('test', path))),
    [],
  );
});

test('the page of formats lists each golden fixture', () => {
  const others = ['templates', 'unruly-module.c'];
  assert.equal(
    readdirSync(packagePath('test/fixtures')).filter(
      (name) => !others.includes(name) && !read('docs/formats.md').includes(`(../test/fixtures/${name})`),
    ),
    [],
  );
});

const helps = new Map();
async function helpOf(command) {
  if (!helps.has(command)) helps.set(command, (await plugin([], {})(`${command} --help`.trim())).output);
  return helps.get(command);
}
const commandsIn = (help) => help.split('\nCommands:\n')[1]?.match(/(?<=^ {2})[a-z-]+/gm) ?? [];

/** The first command or flag in the arguments of `kubectl hsm` that its help does not have. */
async function unknownIn(line) {
  let command = '';
  for (const word of line.replace(/^(--\S+ \S+ )+/, '').split(' ')) {
    const known = commandsIn(await helpOf(command));
    if (known.length === 0 || !/^[a-z][a-z-]*$/.test(word)) break;
    if (!known.includes(word)) return word;
    command += ` ${word}`;
  }
  const flags = new Set((await helpOf(command)).match(/(?<= )--?[a-z][a-z-]*/g));
  return line.match(/(?<![\w-])--?[a-z][a-z-]*/g)?.find((flag) => !flags.has(flag));
}

test('each `kubectl hsm` command and flag that a page or a sample names exists', async () => {
  const files = new Set([...PAGES, ...MANIFESTS.map(({ file }) => file)]);
  const lines = [...files].flatMap((file) => read(file).match(/(?<=kubectl hsm )[^`|#>\n]+/g) ?? []);
  assert.ok(lines.includes('doctor'));
  for (const line of lines) assert.is(await unknownIn(line), undefined, `kubectl hsm ${line}`);
  assert.equal([await unknownIn('pool forgot A'), await unknownIn('get db --keys a')], ['forgot', '--keys']);
});

test("the CLI's page names each command", async () => {
  const named = new Set(quotedIn(proseOf('docs/cli.md')).map((quoted) => quoted.split(' ')[0]));
  assert.equal(
    commandsIn(await helpOf('')).filter((command) => !named.has(command)),
    ['help'],
  );
});

test.run();
