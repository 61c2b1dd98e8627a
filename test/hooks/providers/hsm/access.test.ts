import * as assert from 'uvu/assert';
import { chooseDevice, isGranted } from '../../../../hooks/providers/hsm/access.ts';
import { fails, suite } from '../../../suite.ts';
import { device } from '../../objects.ts';

const test = suite('the fence');
const pico = device('hsm/pico', {
  access: [
    { namespaces: ['team-*'], paths: ['shared/**', 'certs/*.crt'] },
    { namespaces: ['ci'], paths: ['builds/*'], write: true },
  ],
});

const TABLE = [
  ['hsm', 'anything', 'write'],
  ['shop', 'shop/db', 'read'],
  ['shop', 'shop/a/.b', 'read'],
  ['shop', 'shop', 'nothing'],
  ['shop', 'shop2/db', 'nothing'],
  ['shop2', 'shop/db', 'nothing'],
  ['shop', 'shared/db', 'nothing'],
  ['team-a', 'shared/db', 'read'],
  ['team-a', 'shared/a/.hidden', 'read'],
  ['team-a', 'shared', 'nothing'],
  ['team-a', 'shared2/db', 'nothing'],
  ['team-a', 'certs/a.crt', 'read'],
  ['team-a', 'certs/axcrt', 'nothing'],
  ['team-a', 'certs/deep/a.crt', 'nothing'],
  ['my-team-a', 'shared/db', 'nothing'],
  ['ci', 'builds/one', 'write'],
  ['ci', 'builds/one/two', 'nothing'],
];
for (const [namespace, path, right] of TABLE) {
  test(`${namespace} may do ${right} at ${path}`, () => {
    assert.equal(
      [false, true].map((write) => isGranted(pico, namespace, path, write)),
      [right !== 'nothing', right === 'write'],
    );
  });
}

test('the device is the one named, or the only one, or the default', async () => {
  const chosen = device('hsm/chosen', {}, { annotations: { 'hsm.j5t.io/default': 'true' } });
  const twin = device('other/pico');
  assert.is(chooseDevice([pico], undefined), pico);
  assert.is(chooseDevice([pico, chosen], undefined), chosen);
  assert.is(chooseDevice([pico, chosen], { name: 'pico' }), pico);
  assert.is(chooseDevice([pico, twin], { name: 'pico', namespace: 'other' }), twin);
  await fails(() => chooseDevice([pico, twin], undefined), 'DeviceAmbiguous', 'hsm.j5t.io/default');
  await fails(() => chooseDevice([pico, twin], { name: 'pico' }), 'DeviceAmbiguous', 'namespace');
  await fails(() => chooseDevice([chosen], { name: 'pico' }), 'DeviceNotFound');
});

test.run();
