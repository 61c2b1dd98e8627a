import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { programPath } from '../../dev/programs.ts';
import { packagePath } from '../../platform/package.ts';
import { manifestsIn } from '../../scripts/generate/manifests.ts';
import { succeed } from '../command.ts';
import { scratch, suite } from '../suite.ts';
import { read } from './written.ts';

const test = suite('the repository of docs/gitops.md');
const [layout, commands] = [...read('docs/gitops.md').matchAll(/^```\w*\n(.*?)^```/gms)].map(([, block]) => block);
const repository = scratch();

test.before(() => succeed('sh', ['-ec', `cd "$1"; CHECKOUT=$2\n${commands}`, 'sh', repository, packagePath('.')]));

/** As both tools do: kustomize where there is a kustomization, and otherwise the folder's manifests. */
async function build(path) {
  const folder = join(repository, path);
  if (existsSync(join(folder, 'kustomization.yaml')))
    return manifestsIn((await succeed(programPath('kubectl'), ['kustomize', folder])).output);
  return readdirSync(folder).flatMap((file) => manifestsIn(readFileSync(join(folder, file), 'utf8')));
}

test("the page's commands make each path of its layout", () => {
  const paths = layout.match(/^\S+/gm);
  assert.ok(paths.includes('operator/kustomization.yaml'));
  assert.equal(
    paths.filter((path) => !existsSync(join(repository, path))),
    [],
  );
});

for (const [tool, sources] of [
  ['Flux', () => build('clusters/home')],
  ['Argo CD', () => manifestsIn(read('config/gitops/argocd/applications.yaml'))],
]) {
  test(`each folder that ${tool} is given builds`, async () => {
    const built = [];
    for (const { spec } of await sources()) built.push(await build((spec.source ?? spec).path));
    const [operator, ...others] = built;
    assert.match(
      JSON.stringify(operator.find(({ kind }) => kind === 'Deployment')),
      '"registry.example.com/hsm-secrets:',
    );
    assert.equal(
      others.flat().map(({ kind }) => kind),
      ['HSMDevice', 'HSMSecret'],
    );
  });
}

test.run();
