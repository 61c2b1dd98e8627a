// opencryptoki's software token, whose lockout after three wrong PINs is real.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { TRIPLET } from '../../agent/discovery/modules.ts';
import { setUserPin } from '../../agent/pin/provision.ts';
import { realToken } from '../agent/store/real-token.ts';
import { coverWithTmpfs, lacking } from './isolated.ts';

const LIBRARY = `/usr/lib/${TRIPLET}/opencryptoki/libopencryptoki.so.0`;
/** The one that it comes with. */
export const OPENCRYPTOKI_SO_PIN = '87654321';

export const withoutOpencryptoki = () => lacking('opencryptoki', '/usr/sbin/pkcsslotd', LIBRARY);

/** Starts its daemon inside an isolated suite, and resolves to an empty token. A PIN has 4 to 8 characters. */
export async function startOpencryptoki(pin = 'ock-pin') {
  coverWithTmpfs('/var/lib/opencryptoki');
  for (const folder of ['/var/lib/opencryptoki/swtok/TOK_OBJ', '/run/lock/opencryptoki/swtok']) {
    mkdirSync(folder, { recursive: true });
  }
  execFileSync('chgrp', ['-R', 'pkcs11', '/var/lib/opencryptoki', '/run/lock/opencryptoki']);
  execFileSync('/usr/sbin/pkcsslotd', { stdio: 'ignore' });
  const token = realToken({ library: LIBRARY }, pin);
  const module = token.module();
  await module.exclusively(async () => {
    const [slot] = await module.call('slots');
    await module.call('initToken', slot.handle, OPENCRYPTOKI_SO_PIN, 'test');
    await setUserPin(module, slot, OPENCRYPTOKI_SO_PIN, pin);
  });
  await module.close();
  return token;
}
