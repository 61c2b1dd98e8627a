import * as assert from 'uvu/assert';
import { HSM_ISSUERS, OPENBAO_SERVERS } from '../../api/kube/resource.ts';
import { softHsmModule } from '../../dev/programs.ts';
import { hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { startServer } from '../e2e/openbao.ts';
import { offlineRoot } from '../openssl.ts';
import { eventually } from '../suite.ts';
import { endingIn } from '../certificates.ts';
import { drills } from './drill.ts';
import { valueOf } from './site.ts';

const { drill, site, run } = drills('drills with data', { nodes: 1, tokens: 3 }, () => site.addRecoveryKey());
const { alerts } = site;

drill(['Before you rely on it', 'HSMBackupOld'], async (page) => {
  await alerts.fires('HSMBackupOld');
  page.says('if writes must continue while one is offline');
  const [away] = site.plugged;
  await site.unplug(away);
  await site.write('default/db', valueOf('with two of three'));
  site.plug(away);
  await site.healthy();
  await page.run('kubectl hsm backup', { more: 'first.age' });
  await alerts.clears('HSMBackupOld');
  const fill = { FILE: 'first.age', KEY: 'recovery.txt' };
  await page.run('kubectl hsm restore FILE --identity KEY --dry-run', { fill });
});

/** Alters a bit in the newest record of each path. */
const damage = (serial, paths) =>
  site.withStore(serial, ({ session, inventory }) =>
    session.exclusively(async () => {
      for (const path of paths) {
        const [{ handle, label }] = inventory.versions(path, '')[0].objects;
        const [value] = await session.values([handle]);
        value[value.length >> 1] ^= 1;
        await session.destroy(handle);
        await session.create(label, value);
      }
    }),
  );

drill(['HSMRecordDamaged'], async (page) => {
  const paths = ['default/imported', 'default/rolled-back', 'default/rewritten', 'default/restored'];
  for (const path of paths) {
    await site.write(path, valueOf('earlier'));
    await site.write(path, valueOf('doomed'));
    await site.commit(hsmSecret(path), valueOf('doomed'));
  }
  await site.settled();
  await site.hsm('backup whole.age');
  const { plugged } = site;
  await site.unplug(...plugged);
  await Promise.all(plugged.map((serial) => damage(serial, paths)));
  for (const serial of plugged) site.plug(serial);
  for (const serial of plugged) await site.shows(serial, 'Damaged');
  await alerts.fires('HSMRecordDamaged');
  await page.prints('kubectl hsm pool', paths[0]);
  page.says('The delivered Secret still holds the last good value');
  await site.secretsHold();

  const [imported, rolledBack, rewritten] = paths;
  const fill = { PATH: imported, 'NAMESPACE/NAME': imported };
  await page.run('kubectl hsm import PATH --from-secret NAMESPACE/NAME --replace', { fill });
  await site.reaches(imported, 'InSync');
  await site.secretsHold();
  await page.run('kubectl hsm rollback PATH', { fill: { PATH: rolledBack } });
  await site.holds(rolledBack, valueOf('earlier'));
  const input = valueOf('rewritten').key;
  await page.run('kubectl hsm create PATH --replace', { fill: { PATH: rewritten }, more: '--from-stdin key', input });
  await site.holds(rewritten, valueOf('rewritten'));

  page.says('also takes back every other secret that has changed since the backup');
  const backup = { FILE: 'whole.age' };
  const plan = await page.run('kubectl hsm restore FILE --overwrite', { fill: backup, more: '--dry-run' });
  assert.equal(plan.match(/(?<=^replace )\S+/gm).toSorted(), paths.slice(1).toSorted());
  await page.run('kubectl hsm restore FILE --overwrite', { fill: backup });
  await alerts.clears('HSMRecordDamaged');
});

drill(['undo a write or a delete'], async (page) => {
  await site.store('default/db', valueOf('a mistake'));
  await site.holds('default/db', valueOf('a mistake'));
  await site.hsm('delete default/binary --force');
  for (const PATH of ['default/db', 'default/binary']) await page.run('kubectl hsm rollback PATH', { fill: { PATH } });
});

drill(['read a secret with no cluster', 'recover an OpenBao, or an encrypted etcd'], async (page) => {
  const [KEY, COPY] = ['default/bao', 'default/openbao/bao'];
  await site.configure({ access: [{ namespaces: ['default'], paths: [COPY], write: true }] });
  const bao = await startServer(site, KEY);
  await bao.write('db', { password: MARKER });
  const { data } = await eventually(
    async () => (await site.api('GET', `/hsm/secrets/${encodeURIComponent(COPY)}`)).data,
  );
  site.expect(
    COPY,
    Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64')])),
  );
  site.file('secret.yaml', await site.kubectl('get secret bao-openbao-shares -o yaml'));
  await site.healthy();

  await site.powerOff();
  const [token] = site.plugged;
  const module = '/usr/lib/x86_64-linux-gnu/opensc-pkcs11.so';
  const fill = {
    [module]: softHsmModule(),
    '--token secrets': '--token dev',
    'shop/db': 'default/db',
    'shop/bao': KEY,
  };
  site.file('pin.txt', site.pin);
  const get = `kubectl hsm --module ${module} --token secrets --pin-file pin.txt get shop/db`;
  assert.is(await page.run(get, { fill, token, more: '--key key' }), `${site.stored.get('default/db').key}\n`);
  const printed = [];
  for (const from of ['--module LIBRARY', '--module LIBRARY -f secret.yaml', '--identity recovery.txt -f secret.yaml'])
    printed.push(await page.run(`kubectl hsm openbao shares shop/bao ${from}`, { fill, token, more: '-o json' }));
  assert.is(new Set(printed).size, 1);
  await site.powerOn();

  // The printed shares alone unseal it.
  await bao.ready();
  await site.patch(OPENBAO_SERVERS, KEY, { spec: { suspend: true } });
  await eventually(async () => (await site.get(OPENBAO_SERVERS, KEY)).status.phase === 'Suspended');
  await eventually(async () => (await bao.ask('POST', 'sys/seal')).status === 204);
  assert.ok((await bao.ask('GET', 'sys/seal-status')).sealed);
  for (const key of JSON.parse(printed[0]).shares) await bao.ask('POST', 'sys/unseal', { key });
  await eventually.passes(async () => assert.equal(await bao.read('db'), { password: MARKER }));
});

drill(['HSMCertificateExpiring'], async (page) => {
  await site.write('default/tls', { crt: await endingIn(3) });
  await site.alerts.fires('HSMCertificateExpiring');
  await page.prints('kubectl hsm list --expiring 14d', 'default/tls');
  await page.run('kubectl hsm used-by PATH', { fill: { PATH: 'default/tls' } });
  await site.write('default/tls', { crt: await endingIn(90) });
  await site.alerts.clears('HSMCertificateExpiring');
});

drill(['HSMIssuerRootExpiring'], async (page) => {
  const { certificate, certify } = offlineRoot();
  const spec = { commonName: 'Lab', allow: [{ dnsNames: ['a.example'] }], offlineRoot: { certificate } };
  await site.apply(manifest(HSM_ISSUERS, '/lab', { spec }));
  const { requests } = await site.reaches('/lab', 'NotCertified', HSM_ISSUERS);
  const certifyFor = (days) =>
    site.patch(HSM_ISSUERS, '/lab', {
      spec: { offlineRoot: { intermediates: requests.map(({ request }) => certify(request, days)) } },
    });
  await certifyFor(20);
  await site.alerts.fires('HSMIssuerRootExpiring');
  await page.prints('kubectl hsm issuers', requests[0].serialNumber);
  page.says('sign its request again');
  await certifyFor(365);
  await site.alerts.clears('HSMIssuerRootExpiring');
  await site.delete(HSM_ISSUERS, '/lab');
});

run();
