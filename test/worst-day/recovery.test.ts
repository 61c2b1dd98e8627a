// The power fails, and every token is gone, in a cluster whose etcd is encrypted through the KMS plugin.
import * as assert from 'uvu/assert';
import { unplug } from '../../dev/tokens.ts';
import { drills } from './drill.ts';
import { valueOf } from './site.ts';

const { drill, site, run } = drills('drills after losing every token', { nodes: 1, tokens: 2 }, () => site.encrypt());

drill(['recover from losing every token', 'recover an OpenBao, or an encrypted etcd'], async (page) => {
  await site.hsm('backup secrets.age');
  await site.write('default/binary', valueOf('after the backup'));
  await site.settled();
  const lost = site.plugged;
  await site.powerOff();
  for (const serial of lost) unplug(site.dir, serial);

  const onNode = { more: `--dir ${site.encryption.folder(1)}` };
  const recover = async () => {
    await page.prints('kubectl hsm encryption recover', 'this node has no token', { ...onNode, code: 1 });
    await page.run('kubectl hsm encryption recover --identity - <recovery.txt', onNode);
  };
  await Promise.all([site.powerOn(), recover()]);
  await site.secretsHold();
  assert.match((await site.encryptionShows('CanStartCold', 'False')).message, 'no token');

  page.says('each lost token, and plug in the new ones');
  for (const serial of lost) await site.hsm(`pool forget ${serial} --force`);
  await site.plugNew(1);
  await page.prints('kubectl hsm pool', 'Healthy');
  await site.reaches('default/db', 'PoolChanged');
  await site.secretsHold();
  assert.match((await site.encryptionShows('CanStartCold', 'False')).message, 'none of its tokens opens key 1');
  const report = await page.run('kubectl hsm restore secrets.age --identity recovery.txt');
  assert.match(report, /newer +default\/binary/);
  page.says('run it again with `--store-newer`');
  await page.run('kubectl hsm restore secrets.age --identity recovery.txt', { more: '--store-newer' });
  await site.encryptionShows('CanStartCold', 'True');
});

run();
