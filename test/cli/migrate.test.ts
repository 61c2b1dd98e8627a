import * as assert from 'uvu/assert';
import { adviceOf } from '../../cli/migrate/advice.ts';
import { meta } from '../hooks/objects.ts';
import { suite } from '../suite.ts';

const test = suite("migrate's advice");

const device = (name, spec = {}, more = {}) => ({
  metadata: meta(`hsm/${name}`, more),
  spec,
  status: { observedGeneration: -1 },
});

/** `asked` has each HSMSecret's path by its name. Upstream has delivered all but those named "grab". */
function advise(asked, { devices = [device('pico')] } = {}) {
  const hsmSecrets = Object.entries(asked).map(([key, hsmPath]) => ({
    metadata: meta(key),
    spec: { hsmPath },
    status: { secretRef: { uid: key } },
  }));
  const delivered = Object.keys(asked).filter((key) => !key.endsWith('/grab'));
  const secrets = new Map(delivered.map((key) => [key, { metadata: meta(key, { uid: key }) }]));
  return adviceOf({
    devices,
    hsmSecrets,
    secrets,
    managers: [],
    callers: [{ namespace: 'shop', name: 'kubectl-hsm' }],
  });
}

test('only a path that upstream has delivered is granted, and never a glob', () => {
  const { access, notes } = advise({
    'shop/db': 'db',
    'shop/grab': 'payroll/db',
    'shop/all': '**',
    'shop/own': 'shop/a',
  });
  assert.equal(access, [{ namespaces: ['shop'], paths: ['db'] }]);
  assert.match(notes[0], 'shop/grab has no Secret, so it gets no grant');
});

test('present grants are added to, and not repeated', () => {
  const devices = [device('pico', { access: [{ namespaces: ['*'], paths: ['common/*'] }] })];
  const { commands } = advise({ 'shop/db': 'db', 'shop/ca': 'common/ca' }, { devices });
  assert.equal(JSON.parse(/-p '(.*)'$/.exec(commands[0])[1]), [
    { op: 'add', path: '/spec/access/-', value: { namespaces: ['shop'], paths: ['db'] } },
  ]);
});

test('a default HSMDevice gets the grants, and stays the only default', () => {
  const devices = [device('a'), device('b', {}, { annotations: { 'hsm.j5t.io/default': 'true' } })];
  const commands = advise({ 'shop/db': 'db' }, { devices }).commands.join('\n');
  assert.match(commands, 'patch hsmdevice b ');
  assert.not.match(commands, 'annotate');
});

test('once this operator has run, what it refuses is listed, and no command grants a path or a role', () => {
  const devices = [{ ...device('pico'), status: { observedGeneration: 1 } }];
  const { access, commands, notes } = advise({ 'shop/db': 'payroll/db' }, { devices });
  assert.equal([access, commands], [[], []]);
  assert.match(notes[1], 'shop asks for payroll/db');
});

test.run();
