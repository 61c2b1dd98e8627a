// A token is stolen from a cluster whose etcd only the tokens can decrypt. node-1 is the control plane.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { MARKER } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { drills } from './drill.ts';
import { valueOf } from './site.ts';

const { drill, site, run } = drills('drills with a stolen token', { nodes: 2, tokens: 3 }, () => site.encrypt());

drill(['shut out a stolen token'], async (page) => {
  const [stolen] = site.pluggedInto(2);
  const thief = site.direct(stolen, site.pin);
  const recover = ['encryption', 'recover', '--dry-run', '--dir', site.encryption.folder(1)];
  await site.unplug(stolen);
  await thief(recover);
  const newestKey = async () => (await site.encryption.status()).keys[0].id;
  const before = await newestKey();
  assert.match(
    await page.run('kubectl hsm pool revoke SERIAL', { fill: { SERIAL: stolen }, more: '--force' }),
    'default/db',
  );

  page.says('makes new keys for etcd');
  await eventually(async () => (await newestKey()) > before, site.patienceMs);
  await site.encryption.settles('EncryptionCompleted', { hurry: true });
  const { opened } = JSON.parse((await thief.refused([...recover, '-o', 'json'], 1, 'did not open')).output);
  assert.ok(Math.max(0, ...opened) <= before, `the thief opens the keys ${opened.join()}, and had ${before}`);

  page.says('change the PIN');
  const pin = `after-a-theft-${MARKER}`;
  await site.hsm('rotate-pin --force', { input: `${site.pin}\n${pin}\n${pin}\n` });
  site.pin = pin;
  await site.write('default/db', valueOf('after the theft'));
  const FILE = site.file('sealed.json', JSON.stringify(site.manifests[0], undefined, 2));
  await page.run('kubectl hsm reseal FILE', { fill: { FILE } });
  site.manifests[0] = JSON.parse(readFileSync(join(site.dir, FILE), 'utf8'));
  await site.apply(site.manifests[0]);

  const fresh = await site.plugNew(2);
  await site.shows(fresh, 'NotApproved');
  await page.run('kubectl hsm pool add SERIAL', { fill: { SERIAL: fresh } });
  site.plug(stolen, 2);
  await site.shows(stolen, 'Revoked');
  await site.unplug(stolen);
  await thief('list');
});

drill(
  ['keep more secrets than a token holds'],
  async (page) => {
    page.says('Change `storage`, in either direction');
    await site.reconfigure({ storage: 'node' });
    await site.keeps('node');
    await site.write('default/db', valueOf('on the nodes'));
  },
  'under kms',
);

run();
