import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { isListening } from '../../agent/kms-plugin/socket.ts';
import { agentSocket, oldPinPath, pluginSocket } from '../../agent/kms-plugin/token-folder.ts';
import { portsOf } from '../../dev/layout.ts';
import { softHsmModule } from '../../dev/programs.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { Node } from '../agent/kms-plugin/node.ts';
import { succeed } from '../command.ts';
import { eventually } from '../suite.ts';
import { MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('a KMS plugin on a node of the stack');
const PIN_FILE = '/var/lib/kms-test/token/pin';
const NEW_PIN = `pin-${MARKER}`;
const node = new Node();
let steps;

const step = (wanted) => steps.find(({ name }) => name === wanted).shell;
const podIn = (shell) => /<<'END'\n(.*)^END$/ms.exec(shell)[1];
const pinIs = (pin) => eventually.passes(() => assert.is(readFileSync(node.pinFile, 'utf8'), `${pin}\n`));
test.after(() => node.stop());

test("the API server accepts setup's static Pods", async () => {
  ({ steps } = await stack.hsm.json(`encryption setup --node-pin-file ${PIN_FILE}`));
  const forUsb = await stack.hsm.json('encryption setup --module opensc-pkcs11.so --image example.com/a:1');
  const dryRun = async (shell) =>
    JSON.parse(await stack.kubectl('create --dry-run=server --validate=strict -o json -f -', podIn(shell)));
  const [{ image, args }] = (await dryRun(step('plugin'))).spec.containers;
  assert.equal([image, args.slice(-1)], ['localhost/hsm-secrets:dev', ['--slots']]);
  assert.ok(args.includes(`--module=${softHsmModule()}`));
  const { spec } = await dryRun(forUsb.steps.find(({ name }) => name === 'plugin').shell);
  // A static Pod can use nothing that comes from the API server.
  assert.ok(spec.volumes.every(({ hostPath, emptyDir }) => hostPath ?? emptyDir));
});

test("after setup's patch, the agent fills in the PIN file and opens the plugin's keys", async () => {
  Object.assign(node, {
    pinFile: join(stack.dir, 'nodes/node-1/host', PIN_FILE),
    ports: portsOf(stack.dir, 'node-1'),
  });
  await node.prepare((await stack.pool()).recipients, '');
  await succeed('sh', ['-c', step('device')], { env: stack.env });
  await pinIs(DEV_PIN);
  await node.addKey(1);
  await node.start();
  await node.serves(1);
  assert.not.ok(existsSync(pluginSocket(node.pinFile)));
  await stack.deliver('default/beside', { key: MARKER });
});

test('a rotation reaches the PIN file, the plugin starts with it alone, and the agent gets the token back', async () => {
  for (const [name, pin] of Object.entries({ old: DEV_PIN, new: NEW_PIN })) writeFileSync(join(node.root, name), pin);
  const files = `--old-pin-file ${node.root}/old --new-pin-file ${node.root}/new`;
  assert.match((await stack.hsm(`rotate-pin --force ${files}`)).output, '1 of 1 tokens have the new PIN');
  await pinIs(NEW_PIN);
  await eventually(() => !existsSync(oldPinPath(node.pinFile)));

  const { reads } = await node.stored(1);
  await node.stop();
  const release = stack.kill('hsm-secrets.dev-discovery.node-1');
  await eventually(async () => !(await isListening(agentSocket(node.pinFile))));
  // A key that it cannot open keeps the plugin on the token.
  await node.addKey(2, { recipients: node.recipients.slice(-1) });
  await node.start();
  await node.serves(1);
  await reads();
  assert.ok(existsSync(pluginSocket(node.pinFile)));

  release();
  await eventually(() => stack.store('default/beside', { key: `${MARKER}2` }));
  await stack.holds('default/beside', { key: `${MARKER}2` });
  await node.addKey(3);
  await node.serves(1, 3);
  assert.not.ok(existsSync(pluginSocket(node.pinFile)));
  assert.not.match(node.log, MARKER);
});

run();
