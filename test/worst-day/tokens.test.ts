import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { MARKER } from '../e2e/cluster.ts';
import { drills } from './drill.ts';
import { valueOf } from './site.ts';

const { drill, site, run } = drills('drills with tokens', { nodes: 2, tokens: 3 });
const { alerts } = site;

drill(['HSMTokenMissing'], async (page) => {
  const [stranded] = site.pluggedInto(2);
  const release = site.kill('hsm-secrets.dev-discovery.node-2');
  assert.equal(
    (await alerts.fires('HSMTokenMissing')).map(({ serial }) => serial),
    [stranded],
  );
  await site.write('default/db', valueOf('while a node is down'));
  page.says('plug the token into another node');
  site.plug(stranded, 1);
  await alerts.clears('HSMTokenMissing');
  release();

  const lost = site.plugged.find((serial) => serial !== stranded);
  await site.unplug(lost);
  await page.prints('kubectl hsm pool', new RegExp(`${lost} .*Missing`));
  await page.run('kubectl hsm pool forget SERIAL', { fill: { SERIAL: lost } });
  await site.plugNew(2);
  await site.healthy();
  await alerts.clears('HSMTokenMissing');
  const pin = `after-a-loss-${MARKER}`;
  await site.hsm('rotate-pin --force', { input: `${site.pin}\n${pin}\n${pin}\n` });
  site.pin = pin;

  // A forgotten token is not offered the old PIN.
  site.plug(lost, 2);
  await site.shows(lost, 'PinRefused');
  await site.unplug(lost);
});

drill(['HSMPoolNotWritable'], async (page) => {
  const [, ...others] = site.plugged;
  await site.unplug(...others);
  await alerts.fires('HSMPoolNotWritable');
  await site.hsm.refused('update default/db --from-literal key=refused', 5, 'pool forget');
  page.says('Reads work while any member is online');
  assert.match((await site.hsm('get default/db --key key')).output, site.stored.get('default/db').key);
  page.says('Bring the members back');
  for (const serial of others) site.plug(serial);
  await alerts.clears('HSMPoolNotWritable');
  await site.write('default/db', valueOf('with a majority again'));
});

drill(['add a token', 'replace a token'], async (page) => {
  const [old] = site.plugged;
  page.says("initialise it with the pool's PIN and plug it in");
  await site.plugNew(1);
  await site.healthy();
  await site.unplug(old);
  await page.run('kubectl hsm pool forget SERIAL', { fill: { SERIAL: old } });
  await site.write('default/db', valueOf('on the replacement'));
});

drill(['HSMTokenDuplicate'], async (page) => {
  const [member] = site.pluggedInto(1);
  await site.unplug(member);
  cpSync(join(site.dir, 'tokens', member), join(site.dir, 'tokens/copy'), { recursive: true });
  site.plug(member);
  await site.write('default/db', valueOf('after the copy was made'));
  await site.healthy();
  site.plug('copy', 2);
  await alerts.fires('HSMTokenDuplicate');
  await page.prints('kubectl hsm pool', /node-2 .*Duplicate/);
  await site.write('default/db', valueOf('beside the copy'));
  page.says('unplug the duplicate');
  await site.unplug('copy');
  await alerts.clears('HSMTokenDuplicate');

  // The member is lost, and the copy takes its place.
  await site.unplug(member);
  rmSync(join(site.dir, 'tokens', member), { recursive: true });
  renameSync(join(site.dir, 'tokens/copy'), join(site.dir, 'tokens', member));
  await page.run('kubectl hsm pool forget SERIAL', { fill: { SERIAL: member } });
  site.plug(member, 2);
  await site.shows(member, 'Duplicate');
  await page.run('kubectl hsm pool add SERIAL', { fill: { SERIAL: member } });
});

run();
