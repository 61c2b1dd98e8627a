// The real pcscd and libccid, on a SIMULATED USB bus. They get as far as opening a device, where nothing answers.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { Pcscd } from '../../agent/discovery/pcscd.ts';
import { commandPath } from '../../dev/layout.ts';
import { onPath } from '../../dev/programs.ts';
import { execute, plugin } from '../command.ts';
import { eventually, scratch } from '../suite.ts';
import { coverWithTmpfs, isolatedSuite, lacking } from './isolated.ts';
import { OPENSC, withoutOpenSc } from './smartcard-hsm.ts';
import { startUsbTestbed, withoutUmockdev } from './usb-testbed.ts';

const test = isolatedSuite("a host's libccid", import.meta.url, ['umockdev-wrapper']);
const BUNDLE = '/usr/lib/pcsc/drivers/ifd-ccid.bundle/Contents';
const LIST = join(BUNDLE, 'Info.plist');
const PICO = {
  vendorId: '2e8a',
  productId: '10fd',
  manufacturer: 'Pol Henarejos',
  product: 'Pico Key',
  serial: 'E66138935F2D4A2B',
};
const hsm = plugin(['--module', OPENSC], {});
const libccid = (...args) => execute(process.execPath, [commandPath('hsm-secrets'), 'libccid', ...args]);
let bus, original, log, node;

/** Whether pcscd, once `start` has started it, handed the device to libccid, and libccid found it on its list. */
async function isDriven(start) {
  writeFileSync(log, '');
  const stop = await start();
  // pcscd answers no client until it has looked at the bus.
  await execute('opensc-tool', ['--list-readers']);
  await stop();
  assert.match(readFileSync(log, 'utf8'), 'Looking for a driver for VID');
  return readFileSync(log, 'utf8').includes('Trying to open USB bus/device');
}

async function ownPcscd() {
  const pcscd = Pcscd.find({ hostDev: scratch(), usbNodes: scratch(), pcscdRun: '/run/pcscd' });
  await pcscd.restart([node]);
  return () => pcscd.stop();
}

async function hostPcscd() {
  const pcscd = spawn('pcscd', ['--foreground'], { stdio: 'ignore' });
  await eventually(() => existsSync('/run/pcscd/pcscd.comm'));
  return () => (pcscd.kill(), once(pcscd, 'exit'));
}

async function plug(device) {
  node = await bus.plug(device);
  await bus.addInterface();
}

test.before(async () => {
  bus = await startUsbTestbed();
  Object.assign(process.env, bus.env);
  // Whatever its version, this libccid does not know the Pico.
  original = readFileSync(LIST, 'latin1').replaceAll(/0x(2E8A|FEFF)/g, '0x0001');
  const driver = readFileSync(join(BUNDLE, 'Linux/libccid.so'));
  for (const folder of [BUNDLE, '/etc/reader.conf.d']) coverWithTmpfs(folder);
  mkdirSync(join(BUNDLE, 'Linux'));
  writeFileSync(join(BUNDLE, 'Linux/libccid.so'), driver);

  log = join(scratch(), 'log');
  const logging = `#!/bin/sh\n[ "$1" = --foreground ] && exec >>${log} 2>&1\nLIBCCID_ifdLogLevel=7 exec ${onPath('pcscd')} "$@" --debug\n`;
  writeFileSync(join(dirname(log), 'pcscd'), logging, { mode: 0o755 });
  process.env.PATH = `${dirname(log)}:${process.env.PATH}`;
});
test.beforeEach(() => {
  writeFileSync(LIST, original, { encoding: 'latin1', mode: 0o644 });
});
test.afterEach(async () => {
  delete process.env.PCSCLITE_HP_DROPDIR;
  if (!node) return;
  await bus.removeInterface();
  await bus.unplug();
  node = undefined;
});

test("the plugin's own pcscd drives a device that the list lacks, and the host's list stays as it was", async () => {
  await plug(PICO);
  assert.equal([await isDriven(hostPcscd), await isDriven(ownPcscd)], [false, true]);
  assert.is(readFileSync(LIST, 'latin1'), original);
  const { code, output } = await libccid('--own-pcscd');
  assert.is(code, 0);
  assert.match(output, 'lacks 2e8a:10fd, which the plugin adds');
});

test("doctor, direct mode and the installer's check name the missing id, and their fix makes the host's pcscd drive it", async () => {
  assert.match((await libccid()).output, 'no known HSM is plugged in');
  await plug(PICO);
  const advice = /2e8a:10fd is plugged in, but pcscd ignores it.*`hsm-secrets libccid --add`/;
  const { code, errors } = await libccid();
  assert.is(code, 5);
  assert.match(errors, advice);
  for (const command of ['doctor', 'list']) await hsm.refused(command, 5, advice, { env: process.env });

  assert.match((await libccid('--add')).output, 'Added 2e8a:10fd, feff:fcfd');
  assert.equal([await isDriven(hostPcscd), (await libccid()).code, statSync(LIST).mode & 0o777], [true, 0, 0o644]);
  const { output } = await hsm.refused('doctor', 5, 'check that pcscd runs', { env: process.env });
  assert.match(output, /^ok {4}libccid: .* lists 2e8a:10fd$/m);
  const completed = readFileSync(LIST);
  await libccid('--add');
  assert.equal(readFileSync(LIST), completed);
});

test('a token with an id of its own is checked, and added, once it is named', async () => {
  await plug({ ...PICO, vendorId: '1209', productId: '000a' });
  assert.match((await libccid('--usb=0x1209:A')).errors, '`hsm-secrets libccid --add --usb=1209:000a`');
  await libccid('--add', '--usb=1209:000a');
  assert.ok(await isDriven(hostPcscd));
});

test('a list that is damaged or absent fails the check, and is not written to', async () => {
  const damaged = original.replace(/<string>0x[0-9A-F]{4}<\/string>(?=\s*<\/array>)/, '');
  writeFileSync(LIST, damaged, 'latin1');
  assert.match((await libccid('--add')).errors, 'is damaged');
  assert.is(readFileSync(LIST, 'latin1'), damaged);
  process.env.PCSCLITE_HP_DROPDIR = scratch();
  const { code, errors } = await libccid('--own-pcscd');
  assert.is(code, 5);
  assert.match(errors, 'libccid is not installed');
});

test.run(withoutOpenSc() ?? withoutUmockdev() ?? lacking('libccid and opensc', LIST, 'opensc-tool'));
