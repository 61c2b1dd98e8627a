// The real plugin and SoftHSM, beside the agent's own code. Its two Secrets are FAKE.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import * as assert from 'uvu/assert';
import { PluginKeyServer } from '../../../agent/kms-plugin/key-server.ts';
import { loginsPath, oldPinPath, pluginSocket } from '../../../agent/kms-plugin/token-folder.ts';
import { Fault } from '../../../api/fault.ts';
import { DEV_PIN } from '../../../dev/softhsm.ts';
import { eventually, suite } from '../../suite.ts';
import { Cluster } from '../pin/cluster.ts';
import { Node, poolToken, triesOf } from './node.ts';

const test = suite('the KMS plugin beside an agent');
const confBefore = process.env.SOFTHSM2_CONF;
let node, cluster, keyServer, discovery;

async function startAgent() {
  const spec = { discovery: { slots: true }, pkcs11: { libraryPath: node.token.source.library } };
  keyServer = new PluginKeyServer(node.pinFile, cluster.context('cp-1', spec));
  discovery = await keyServer.start();
}
async function stopAgent() {
  await discovery?.close();
  await keyServer?.stop();
  [discovery, keyServer] = [];
}
const agentShows = (...pins) =>
  eventually(() => {
    const states = discovery.states().map(({ pin }) => pin);
    assert.equal(states, pins);
    return discovery.tokens[0];
  });
const pluginHasTokens = () => existsSync(pluginSocket(node.pinFile));
const pinFiles = () =>
  [node.pinFile, oldPinPath(node.pinFile)].filter(existsSync).map((path) => readFileSync(path, 'utf8').trim());

/** The same serial number with clean flags, which then show whether any wrong PIN is offered. */
async function swapToken() {
  node.unplug();
  node.token = await poolToken();
  node.plug();
}

test.beforeEach(async () => {
  [node, cluster] = [await Node.create(), new Cluster(DEV_PIN)];
  process.env.SOFTHSM2_CONF = node.ports;
  await node.addKey(1);
});
test.afterEach(async () => {
  await Promise.all([stopAgent(), node.stop()]);
  if (confBefore === undefined) delete process.env.SOFTHSM2_CONF;
  else process.env.SOFTHSM2_CONF = confBefore;
});

test('the plugin gives way to an agent that starts, asks it for new keys, and takes over when it stops', async () => {
  await node.addKey(2, { recipients: node.recipients.slice(-1) });
  await node.start();
  await node.waits(2, 'InvalidInput');
  assert.ok(pluginHasTokens());
  await startAgent();
  assert.not.ok(pluginHasTokens());
  await agentShows('Accepted');
  await node.addKey(3);
  await node.serves(1, 3);
  assert.not.ok(pluginHasTokens());

  await stopAgent();
  await node.addKey(4);
  await node.serves(1, 3, 4);
});

test('an agent puts the PIN only on a node that has the file, and opens no key without it', async () => {
  rmSync(node.pinFile);
  await startAgent();
  await agentShows('Accepted');
  await node.start();
  await node.waits(1, 'PinMissing', 'even empty');
  assert.equal(readdirSync(dirname(node.pinFile)), ['agent.sock']);
  writeFileSync(node.pinFile, '');
  await node.serves(1);
  assert.equal([pinFiles(), statSync(node.pinFile).mode & 0o777], [[DEV_PIN], 0o600]);
});

test('the agent and the plugin say when the node could not log in alone', async () => {
  const shows = (login) => eventually.passes(() => assert.is(keyServer.states()[0].pluginLogin, login));
  await startAgent();
  await node.start();
  await shows('Works');
  assert.is((await node.state()).fault, undefined);

  rmSync(node.pinFile);
  await shows('PinFileMissing');
  assert.is((await node.state()).fault.reason, 'PinMissing');
  // The agent would correct the file, but a rotation must first save the token's PIN beside it, and cannot.
  mkdirSync(oldPinPath(node.pinFile));
  cluster.rotateTo('the second PIN');
  writeFileSync(node.pinFile, 'a wrong PIN');
  await shows('PinFileWrong');
  rmSync(oldPinPath(node.pinFile), { recursive: true });
  await shows('Works');
  writeFileSync(loginsPath(node.pinFile, discovery.tokens[0].ledgerKey), '{');
  await shows('LedgerDamaged');
});

test('a plugin whose keys the agent opens says that it lacks its own module', async () => {
  await startAgent();
  node.args = ['--module', `${node.root}/gone.so`];
  await node.start();
  await node.serves(1);
  assert.match((await node.state()).fault.message, 'no module');
});

test('a PIN that was refused to the plugin is not offered by the agent, and the cluster hears of it', async () => {
  cluster.pin = 'a wrong PIN';
  writeFileSync(node.pinFile, cluster.pin);
  await node.start();
  await node.waits(1, 'PinRefused');
  await node.stop();
  await swapToken();
  await startAgent();
  const { ledgerKey } = await agentShows('Refused');
  await eventually.passes(() => assert.match(cluster.ledger.peek(ledgerKey).attempts[0].place, /^cp-1\|/));
  assert.is(await triesOf(node.token), 'clean');

  cluster.pin = DEV_PIN;
  await node.start();
  await node.serves(1);
  assert.equal(pinFiles(), [DEV_PIN]);
});

test('a PIN that was refused to the agent is not offered by the plugin', async () => {
  cluster.pin = 'a wrong PIN';
  writeFileSync(node.pinFile, cluster.pin);
  await startAgent();
  await agentShows('Refused');
  await stopAgent();
  await swapToken();
  await node.start();
  await node.waits(1, 'PinRefused', 'refused the PIN');
  assert.is(await triesOf(node.token), 'clean');
});

test('an agent whose API server is down for want of a key logs in all the same, and records it later', async () => {
  cluster.onWrite = () => {
    throw new Fault('KubernetesFailed', 'the API server is down');
  };
  await startAgent();
  await eventually.passes(() => assert.is(discovery.tokens[0].fault.reason, 'KubernetesFailed'));
  await node.start();
  await node.serves(1);
  const { ledgerKey } = await agentShows('Accepted');
  assert.is(cluster.ledger.peek(ledgerKey).accepted, undefined);
  cluster.onWrite = undefined;
  await eventually.passes(() => assert.ok(cluster.ledger.peek(ledgerKey).accepted));
});

test('a token keeps its PIN until the node has the new one, and a cold start works at each stage', async () => {
  const coldStart = async () => {
    await stopAgent();
    await node.start();
    await node.serves(1);
    await node.stop();
  };
  await startAgent();
  await agentShows('Accepted');
  mkdirSync(oldPinPath(node.pinFile));
  cluster.rotateTo('the second PIN');
  await eventually.passes(() =>
    assert.match(discovery.states()[0].syncError, /keeps its old PIN for now: cannot write .*pin\.old/),
  );
  await coldStart();

  // As after a crash between writing the files and changing the token. The plugin does not change it.
  rmSync(oldPinPath(node.pinFile), { recursive: true });
  writeFileSync(oldPinPath(node.pinFile), DEV_PIN);
  writeFileSync(node.pinFile, cluster.pin);
  await coldStart();
  const { library, env } = node.token.source;
  await node.hsm(['--module', library, 'list'], { env: { ...env, HSM_PIN: DEV_PIN } });

  await startAgent();
  await agentShows('Accepted');
  await eventually.passes(() => assert.equal(pinFiles(), ['the second PIN']));
  await coldStart();
});

for (const how of ['Git', 'a restore of etcd']) {
  test(`the old PIN, put back by ${how}, leaves the node its PIN, and both the agent and the plugin open keys`, async () => {
    await startAgent();
    await agentShows('Accepted');
    const restore = cluster.snapshot();
    cluster.rotateTo('the second PIN');
    await eventually.passes(() => assert.equal(pinFiles(), ['the second PIN']));
    await stopAgent();
    if (how === 'Git') Object.assign(cluster, { pin: DEV_PIN, previous: undefined });
    else restore();

    await startAgent();
    await eventually.passes(() => assert.is(discovery.states()[0].pinFault?.reason, 'PinMismatch'));
    await node.start();
    await node.serves(1);
    // Restored records vouch for the old PIN, so it can stand beside the token's until the agent has corrected them.
    await eventually.passes(() => assert.equal(pinFiles(), ['the second PIN']));
    await stopAgent();
    await node.restart();
    await node.serves(1);
    assert.equal([pinFiles(), await triesOf(node.token)], [['the second PIN'], 'clean']);
  });
}

test("an agent that has lost both Secrets opens the token with the node's PIN, and says what is missing", async () => {
  await startAgent();
  await agentShows('Accepted');
  await stopAgent();
  cluster = new Cluster(undefined);
  await startAgent();
  await node.start();
  await node.serves(1);
  assert.equal([discovery.states()[0].pinFault.reason, pinFiles()], ['PinMissing', [DEV_PIN]]);
});

test('the plugin does not offer the old PIN to a token that it has never heard of', async () => {
  writeFileSync(node.pinFile, 'the second PIN');
  writeFileSync(oldPinPath(node.pinFile), DEV_PIN);
  await node.start();
  await node.waits(1, 'PinRefused');
  assert.is(await triesOf(node.token), 'low');
});

test.run();
