// A pool whose token takes 200 ms a call has a backlog. How long does a change on another pool take meanwhile?
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { HSM_DEVICES, HSM_SECRETS } from '../../api/kube/resource.ts';
import { ANNOTATION } from '../../api/names.ts';
import { initialiseToken, softHsmIn } from '../../dev/softhsm.ts';
import { encoded, hsmDevice, hsmSecret } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { Arrivals, spread } from './figures.ts';

const [BACKLOG, CHANGES] = [200, 200];

/** Gives the module's path, and the function that slows it down. */
async function slowModule(folder) {
  const source = softHsmIn(folder);
  await initialiseToken(source, 'slow');
  const [library, flag] = [join(folder, 'slow.so'), join(folder, 'slow')];
  const defines = Object.entries({ REAL_MODULE: source.library, CONF: source.env.SOFTHSM2_CONF, SWITCH: flag });
  const flags = defines.map(([name, value]) => `-D${name}=${JSON.stringify(value)}`);
  execFileSync('cc', [...flags, '-shared', '-fPIC', '-o', library, join(import.meta.dirname, 'slow-module.c'), '-ldl']);
  return { library, slowDown: () => writeFileSync(flag, '') };
}

export async function slowToken(product) {
  const { stack, kube, pools } = product;
  const { library, slowDown } = await slowModule(join(stack.dir, 'slow'));
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { metadata: { annotations: { [ANNOTATION.default]: 'true' } } });
  await stack.apply(hsmDevice('hsm-secrets/slow', { libraryPath: library }));
  const [deviceRef, keys] = [{ name: 'slow' }, Array.from({ length: BACKLOG }, (_, at) => `default/slow-${at}`)];
  const change = { kind: 'replace', data: encoded({ password: 'first' }) };
  for (const path of keys)
    await eventually(() => pools.choose(deviceRef).client.writes.write({ path, change }, { namespace: '' }));
  await stack.deliver('default/quick', { password: 'first' });
  const arrivals = new Arrivals(kube);
  await arrivals.watch.synced;

  async function changes(round) {
    const times = [];
    for (let count = 0; count < CHANGES; count++) {
      const arrived = arrivals.of('default/quick', `${round} ${count}`);
      await product.write('default/quick', `${round} ${count}`);
      const acknowledged = performance.now();
      times.push((await arrived) - acknowledged);
      await delay(100);
    }
    return spread(times);
  }

  try {
    const alone = await changes('alone');
    slowDown();
    const [began, delivered] = [performance.now(), Promise.all(keys.map((key) => arrivals.of(key, 'first')))];
    await Promise.all(keys.map((key) => kube.create(HSM_SECRETS, hsmSecret(key, { deviceRef }))));
    const beside = await changes('beside');
    const seconds = (Math.max(...(await delivered)) - began) / 1000;
    return {
      'A change on the other pool, before: median / p99, ms': alone,
      [`The same while ${BACKLOG} HSMSecrets wait for the slow token`]: beside,
      'The slow token delivers one every, s': (seconds / BACKLOG).toFixed(1),
    };
  } finally {
    arrivals.watch.stop();
  }
}
