import { setImmediate as tick } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { attempt } from '../../../api/fault.ts';
import { HSMSecret } from '../../../api/kinds/hsm-secret.ts';
import { HSM_SECRETS } from '../../../api/kube/resource.ts';
import { hookOf } from '../../../hooks/runtime/hook.ts';
import { renderFairly, withTemplates } from '../../../hooks/template/offload.ts';
import { render } from '../../../hooks/template/render.ts';
import { suite } from '../../suite.ts';
import { meta } from '../objects.ts';

const test = suite('fairness between namespaces');
const loops = (rounds) => `{{ range until ${rounds} }}{{ range until ${rounds} }}{{ end }}{{ end }}{{ .n.Value }}`;
const [LIGHT, HEAVY] = [loops(1), loops(100)];
const RENDERING = { values: { n: { Value: Buffer.from([0xff, 0x41]) } }, seed: Buffer.from('seed') };

function hookWith(controller) {
  const fetched = [];
  const fetch = async (parent) => (fetched.push(parent.metadata.name), parent);
  const hook = hookOf(
    { name: 'test', resource: HSM_SECRETS, schema: HSMSecret, childKinds: [], fetch, ...controller },
    {},
  );
  const sync = (key, annotations = {}, isWaiting) =>
    hook.sync({ parent: { metadata: meta(key, { uid: key, annotations }) } }, isWaiting);
  return { sync, fetched };
}

const outcomeOf = (renderer, template) => attempt(() => renderer({ key: template }, RENDERING));
const rendering = {
  decide: ({ metadata }) => ({ status: { outcome: outcomeOf(renderFairly, metadata.annotations.template) } }),
};

test('beside 60 heavy templates, a light one waits for none and a heavy one for one', async () => {
  const [{ sync }, answered] = [hookWith(rendering), []];
  const note = (key, template) =>
    sync(key, { template }).then(({ code }) => code === 200 && answered.push(key.split('/')[0]));
  const noisy = Array.from({ length: 60 }, (_, at) => note(`noisy/${at}`, HEAVY));
  await Promise.all([...noisy, note('heavy/db', HEAVY), note('light/db', LIGHT)]);
  assert.equal(answered, ['light', 'noisy', 'heavy', ...Array(7).fill('noisy')]);
});

test('the other thread gives the same bytes, and the same faults', async () => {
  const { sync } = hookWith(rendering);
  for (const template of [HEAVY, `${HEAVY}{{ .missing }}`, loops(2000), '{{ bcrypt "password" }}']) {
    const [{ outcome }, direct] = [(await sync('shop/db', { template })).body.status, outcomeOf(render, template)];
    assert.equal(JSON.stringify(outcome), JSON.stringify(direct));
  }
});

test("many light templates of one decision share the allowance of the hooks' own thread", async () => {
  const templates = Array.from({ length: 100 }, (_, at) => ({ key: `${loops(20)}${at}` }));
  let offloaded = 0;
  const offload = async (task) => (offloaded++, { rendered: render(task.templates, task.rendering) });
  const results = await withTemplates(
    () => templates.map((each) => attempt(() => renderFairly(each, RENDERING))),
    offload,
  );
  assert.equal(
    results,
    templates.map((each) => render(each, RENDERING)),
  );
  assert.ok(offloaded > 50 && offloaded < 100, `${offloaded}`);
});

test('a namespace at its share of waiting writes is turned away before any fetch, until one has ended', async () => {
  const ends = [];
  const { sync, fetched } = hookWith({
    decide: (inputs) => (inputs === 'written' ? { status: {} } : { write: {} }),
    write: () => new Promise((resolve) => ends.push(() => resolve('written'))),
  });
  for (let at = 0; at < 8; at++) void sync(`noisy/${at}`);
  await tick();
  const { code, retryAfter } = await sync('noisy/ninth');
  assert.equal([code, retryAfter, fetched.includes('ninth')], [429, 1, false]);
  const other = sync('shop/db');
  await tick();
  for (const end of ends.splice(0)) end();
  assert.is((await other).code, 200);
  void sync('noisy/ninth');
  await tick();
  assert.is(ends.length, 1);
});

test('a call that Metacontroller has given up on writes nothing', async () => {
  let writes = 0;
  const { sync } = hookWith({ decide: () => ({ write: {} }), write: async () => writes++ });
  assert.equal([(await sync('shop/db', {}, async () => false)).code, writes], [429, 0]);
});

test.run();
