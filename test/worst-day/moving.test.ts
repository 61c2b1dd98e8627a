import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { HSM_DEVICES } from '../../api/kube/resource.ts';
import { eventually, scratch } from '../suite.ts';
import { drills } from './drill.ts';
import { valueOf } from './site.ts';

const { drill, site, run } = drills('drills with a new cluster', { nodes: 1, tokens: 3 });

/** Resolves to the tokens that were carried over, which are not plugged in. */
async function newCluster(page, plugged = site.plugged) {
  const [from, dir] = [site.dir, scratch()];
  await site.powerOff();
  await site.start({ dir, tokens: 0 });
  for (const serial of plugged) cpSync(join(from, 'tokens', serial), join(dir, 'tokens', serial), { recursive: true });
  page.says('Apply the same manifests and PIN, and plug in the tokens');
  await site.apply(...site.manifests);
  return plugged;
}

drill(
  ['Moving to a new cluster'],
  async (page) => {
    const [first, second, late] = await newCluster(page);
    page.says('With a majority of the tokens, there is nothing more to do');
    for (const serial of [first, second]) site.plug(serial);
    await site.secretsHold();
    await site.write('default/db', valueOf('in the second cluster'));
    site.plug(late);
  },
  'with a majority',
);

drill(
  ['Moving to a new cluster'],
  async (page) => {
    await page.prints('kubectl hsm pool', /Healthy +Accepted +0 /);
    const [carried, ...left] = await newCluster(page);
    page.says('A blank token that was plugged in first overwrites nothing');
    const blank = await site.plugNew(1);
    await site.healthy();
    site.plug(carried);
    await site.shows(carried, 'Foreign');
    await page.run('kubectl hsm pool use SERIAL', { fill: { SERIAL: carried }, more: '--force' });
    page.says('With fewer, reads work');
    await site.secretsHold();
    await site.hsm.refused('update default/db --from-literal key=refused', 5, 'pool forget');
    for (const SERIAL of left) await page.run('kubectl hsm pool forget SERIAL', { fill: { SERIAL }, more: '--force' });
    await page.run('kubectl hsm pool add SERIAL', { fill: { SERIAL: blank } });
    await site.write('default/db', valueOf('in the third cluster'));
  },
  'with one token, after a blank one',
);

drill(
  ['Moving to a new cluster', 'HSMPoolNotWritable'],
  async (page) => {
    const ours = site.plugged;
    // The old cluster is given to staging, which starts a pool of its own.
    await site.unplug(...ours);
    for (const serial of ours) await site.hsm(`pool forget ${serial} --force`);
    const stranger = await site.plugNew(1);
    await eventually(() => site.store('default/db', valueOf('of staging')), site.patienceMs);
    await newCluster(page, [stranger, ...ours]);
    for (const serial of [stranger, ...ours]) site.plug(serial);
    await site.reaches('hsm-secrets/dev', 'PoolAmbiguous', HSM_DEVICES);
    await site.alerts.fires('HSMPoolNotWritable');
    await site.hsm.refused('doctor', 5, 'kubectl hsm pool use');
    await page.run('kubectl hsm pool use SERIAL', { fill: { SERIAL: ours[0] } });
    await site.shows(stranger, 'Foreign');
    await site.alerts.clears('HSMPoolNotWritable');
    await site.unplug(stranger);
  },
  "beside another pool's token",
);

drill(
  ['Moving to a new cluster'],
  async (page) => {
    await site.addRecoveryKey();
    await site.reconfigure({ storage: 'node' });
    await site.keeps('node');
    const [{ spec }, records] = [await site.get(HSM_DEVICES, 'hsm-secrets/dev'), site.recordsOn(1)];
    const carried = await newCluster(page);
    page.says('put each folder under `/var/lib/hsm-secrets/records`');
    cpSync(records, site.recordsOn(1), { recursive: true });
    await site.reconfigure({ storage: 'node', recoveryRecipients: spec.recoveryRecipients });
    for (const serial of carried) site.plug(serial);
    await site.write('default/db', valueOf('with the folders'));
  },
  'with records on the nodes',
);

drill(
  ['Moving to a new cluster'],
  async (page) => {
    await site.addRecoveryKey();
    if ((await site.tokens())[0].storage !== 'node') await site.reconfigure({ storage: 'node' });
    await site.keeps('node');
    await site.hsm('backup last.age');
    const [{ spec }, from] = [await site.get(HSM_DEVICES, 'hsm-secrets/dev'), site.dir];
    page.says('let the tokens start a new pool');
    const carried = await newCluster(page);
    await site.reconfigure({ storage: 'node', recoveryRecipients: spec.recoveryRecipients });
    for (const serial of carried) site.plug(serial);
    await site.healthy();
    await site.hsm(`restore ${join(from, 'last.age')} --identity ${join(from, 'recovery.txt')}`);
  },
  'with tokens that have lost their disks',
);

run();
