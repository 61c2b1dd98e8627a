import { readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import * as assert from 'uvu/assert';
import { CLUSTER_HSM_SECRETS, COMPOSITE_CONTROLLERS, DECORATOR_CONTROLLERS } from '../../api/kube/resource.ts';
import { PART_LABEL } from '../../api/parts.ts';
import { installKinds } from '../../dev/install.ts';
import { packagePath } from '../../platform/package.ts';
import { manifestsIn, rendered } from '../../scripts/generate/manifests.ts';
import { eventually, scratch } from '../suite.ts';
import { manifest } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('an install without its optional parts', () => {
  process.env.HSM_WITHOUT = 'kms,vault,encryption';
});
const ALWAYS = ['hsmdevice', 'hsmpool', 'hsmsecret', 'push', 'restart', 'restart-kms', 'restart-template'];

const registered = (names) =>
  eventually.passes(async () => {
    const all = [...(await stack.list(COMPOSITE_CONTROLLERS)), ...(await stack.list(DECORATOR_CONTROLLERS))];
    assert.equal(all.map(({ metadata }) => metadata.name.replace('hsm-secrets-', '')).toSorted(), names.toSorted());
  });

async function restart() {
  const starts = () => stack.log('hooks').split('the hooks are running').length;
  const before = starts();
  for (const name of ['engine', 'hooks']) stack.kill(name)();
  await eventually(() => starts() > before);
}

test("the manual's patches drop the parts' manifests, and no others", async () => {
  const [patches] = /^patches:\n.*?hsm.j5t.io\/part[^`]*/m.exec(readFileSync(packagePath('docs/install.md'), 'utf8'));
  const folder = scratch();
  const resources = `resources: [${relative(folder, packagePath('config/default'))}]\n`;
  writeFileSync(join(folder, 'kustomization.yaml'), resources + patches);
  const output = await stack.kubectl(`kustomize ${folder}`);
  const namesOf = (manifests) => manifests.map(({ kind, metadata }) => `${kind} ${metadata.name}`).toSorted();
  assert.equal(
    namesOf(manifestsIn(output)),
    namesOf(rendered('default').filter(({ metadata }) => !metadata.labels?.[PART_LABEL])),
  );
  assert.match(output, '- --device-namespaces=\n        - --without=kms,vault,encryption\n');
});

test('it starts, delivers and passes doctor with neither their rights nor their CRDs', async () => {
  const kinds = 'crds,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts';
  await stack.kubectl(`label crds --selector=${PART_LABEL} hsm.j5t.io/keep-`);
  await stack.kubectl(`delete ${kinds} --all-namespaces --selector=${PART_LABEL}`);
  await restart();
  await stack.deliver('default/db', { key: 'value' });
  await registered(ALWAYS);
  assert.match((await stack.hsm('doctor')).output, /kinds installed, without .*KMSSecret/);
  assert.match((await stack.hsm('used-by default/db')).output, 'HSMSecret');
});

test("a kind's controller comes with its first object, and goes at the first start without one", async () => {
  const spec = { hsmPath: 'default/none', namespaceSelector: {} };
  await stack.apply(manifest(CLUSTER_HSM_SECRETS, '/first', { spec }));
  await stack.reaches('/first', 'PathNotFound', CLUSTER_HSM_SECRETS);
  await restart();
  await registered([...ALWAYS, 'clusterhsmsecret']);
  await stack.delete(CLUSTER_HSM_SECRETS, '/first');
  await restart();
  await registered(ALWAYS);
});

test('the CRDs can be added again', async () => {
  await installKinds(stack.dir);
  assert.not.match((await stack.hsm('doctor')).output, 'installed, without');
});

run();
