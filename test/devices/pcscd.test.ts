// The real pcscd, among device nodes that all have the numbers of /dev/null.
import { execFileSync, spawnSync } from 'node:child_process';
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { Pcscd } from '../../agent/discovery/pcscd.ts';
import { fails, scratch } from '../suite.ts';
import { coverWithTmpfs, isolatedSuite, lacking } from './isolated.ts';
import { nodesIn, pcscdViews } from './usb-nodes.ts';

const test = isolatedSuite("the agent's own pcscd", import.meta.url);
const PLUGGED_IN = ['001/001', '001/002', '001/003', '002/001'];
const mount = (...args) => execFileSync('mount', args);
let hostDev, hostNodes, pcscd;

function makeNodes(folder, names) {
  for (const name of names) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    execFileSync('cp', ['-a', '/dev/null', join(folder, name)]);
  }
  return folder;
}

const start = (usbNodes, ...names) => {
  pcscd ??= Pcscd.find({ hostDev, usbNodes, pcscdRun: '/run/pcscd' });
  return pcscd.restart(names.map((name) => `/dev/bus/usb/${name}`));
};
const identities = (folder) => nodesIn(folder).map((name) => [name, lstatSync(join(folder, name)).ino]);

test.beforeEach(() => {
  // As on a host with systemd, a mount below it would reach every copy of it.
  hostDev = join('/run', `dev-${readdirSync('/run').length}`);
  mkdirSync(hostDev);
  coverWithTmpfs(hostDev);
  mount('--make-shared', hostDev);
  hostNodes = makeNodes(join(hostDev, 'bus/usb'), PLUGGED_IN);
});
test.afterEach(async () => {
  await pcscd?.stop();
  pcscd = undefined;
});

for (const [where, usbNodesOf] of Object.entries({
  'is empty, as under the systemd unit': () => scratch(),
  'has a copy of every node, as under containerd': () => makeNodes(scratch(), PLUGGED_IN),
  "is the host's own folder": () => hostNodes,
  "is a mount of the host's folder": () => {
    const folder = `${hostDev}-usb`;
    mkdirSync(folder);
    mount('--bind', hostNodes, folder);
    return folder;
  },
})) {
  test(`sees only its devices, and leaves every node as it was, where /dev/bus/usb ${where}`, async () => {
    const usbNodes = usbNodesOf();
    const state = () => [identities(hostNodes), identities(usbNodes), readFileSync('/proc/self/mountinfo', 'utf8')];
    const before = state();
    for (const names of [['001/002'], ['001/003', '002/001']]) {
      await start(usbNodes, ...names);
      assert.equal([pcscdViews(usbNodes), state()], [[names], before]);
    }
    await start(usbNodes);
    assert.equal([pcscdViews(usbNodes), state()], [[], before]);
  });
}

test('gets a device that was plugged in after the container started, and so does a module that uses libusb', async () => {
  const usbNodes = makeNodes(scratch(), PLUGGED_IN);
  makeNodes(hostNodes, ['003/004', '003/005']);
  await start(usbNodes, '003/004');
  assert.equal(pcscdViews(usbNodes), [['003/004']]);
  assert.is(readlinkSync(join(usbNodes, '003/004')), join(hostNodes, '003/004'));
  await start(usbNodes, '003/005');
  assert.equal([pcscdViews(usbNodes), readdirSync(join(usbNodes, '003'))], [[['003/005']], ['005']]);
  assert.ok(statSync(join(usbNodes, '003/005')).isCharacterDevice());
});

test('starts without a device that has just been pulled, and puts nothing in its place on the host', async () => {
  rmSync(join(hostNodes, '001/002'));
  await start(hostNodes, '001/002', '001/003');
  assert.equal([pcscdViews(hostNodes), readdirSync(join(hostNodes, '001'))], [[['001/003']], ['001', '003']]);
});

test('does not start where it cannot be kept from the other devices', async () => {
  const [{ PATH }, programs] = [process.env, scratch()];
  execFileSync('sh', ['-c', 'ln -s "$(command -v pcscd)" "$(command -v unshare)" "$(command -v sh)" "$0"', programs]);
  process.env.PATH = programs;
  await fails(start(hostNodes, '001/002'), 'ModuleFailed', 'unshare and mount').finally(
    () => (process.env.PATH = PATH),
  );
  assert.equal(pcscdViews(hostNodes), []);
});

const withoutMknod = () =>
  spawnSync('cp', ['-a', '/dev/null', scratch()]).status === 0 ? undefined : 'it needs root, to make device nodes';

test.run(lacking('pcscd', 'pcscd') ?? withoutMknod());
