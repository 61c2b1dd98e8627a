// Whether this machine's libccid knows a token. Each function resolves to what it found, or fails with the fix.
import { spawnSync } from 'node:child_process';
import { chmodSync, statSync } from 'node:fs';
import { KNOWN_HSMS, LibccidList, listUsb, matchUsb, usbIdOf } from '../../agent/entry/usb.ts';
import { Fault } from '../../api/fault.ts';
import type { UsbMatch } from '../../api/kinds/hsm-device.ts';
import { writeWhole } from '../../platform/whole-file.ts';

const NONE_PLUGGED_IN = 'no known HSM is plugged in on USB';

async function pluggedIn(usb: UsbMatch[]): Promise<string[]> {
  const matches = matchUsb(await listUsb(), { usb, autoDiscovery: true }, []);
  return [...new Set(matches.map(({ device }) => usbIdOf(device)))];
}

function installedList(): LibccidList {
  const list = LibccidList.find();
  if (list) return list;
  const elsewhere = "if it is, set PCSCLITE_HP_DROPDIR to pcscd's folder of drivers";
  throw new Fault(
    'ModuleFailed',
    `libccid is not installed; install libccid (on Fedora, pcsc-lite-ccid), or ${elsewhere}`,
  );
}

/** For the machine's own pcscd, which direct mode and `--slots` use. */
export async function checkLibccid(usb: UsbMatch[] = []): Promise<string> {
  const ids = await pluggedIn(usb);
  if (ids.length === 0) return NONE_PLUGGED_IN;
  const list = installedList();
  const lacking = list.lacking(ids);
  if (lacking.length === 0) return `${list.path} lists ${ids.join(', ')}`;
  const flags = lacking.filter((id) => !KNOWN_HSMS.includes(id)).map((id) => ` --usb=${id}`);
  const fix = `as root, run \`hsm-secrets libccid --add${flags.join('')}\`, then \`systemctl try-restart pcscd\``;
  throw new Fault(
    'NoToken',
    `${lacking.join(', ')} is plugged in, but pcscd ignores it, since libccid's list ${list.path} lacks it; ${fix}`,
  );
}

/** For the KMS plugin's pcscd, which needs only its programs. */
export async function checkOwnPcscd(usb: UsbMatch[]): Promise<string> {
  const missing = ['pcscd', 'unshare', 'mount'].find((program) => spawnSync(program, ['--version']).error);
  if (missing) throw new Fault('ModuleFailed', `${missing} is not on PATH; install pcscd, util-linux and mount`);
  const list = installedList();
  const ids = await pluggedIn(usb);
  const lacking = list.lacking(ids);
  if (ids.length === 0) return `${NONE_PLUGGED_IN}; the plugin needs one at each start`;
  if (lacking.length === 0) return `${list.path} lists ${ids.join(', ')}`;
  return `${list.path} lacks ${lacking.join(', ')}, which the plugin adds for its own pcscd; for direct mode, see \`hsm-secrets libccid\``;
}

export async function addToLibccid(usb: UsbMatch[]): Promise<string> {
  const list = installedList();
  const named = usb.filter(({ vendorId, productId }) => vendorId && productId).map(usbIdOf);
  const added = list.lacking([...KNOWN_HSMS, ...named, ...(await pluggedIn(usb))]);
  if (added.length === 0) return `${list.path} lacks none of them`;
  const { mode } = statSync(list.path);
  writeWhole(list.path, list.including(added));
  chmodSync(list.path, mode);
  return `Added ${added.join(', ')} to ${list.path}. Restart pcscd, and run this again after an upgrade of libccid.`;
}
