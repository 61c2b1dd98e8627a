import { once } from 'node:events';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { openBundle } from '../../../../agent/openbao/bundle.ts';
import { Fault } from '../../../../api/fault.ts';
import { serviceHost } from '../../../../api/wire/openbao-names.ts';
import { newPodIp } from '../../../../dev/ports.ts';
import { vaultPath } from '../../../../dev/programs.ts';
import { certify } from '../../../../platform/http/certificate.ts';
import { close } from '../../../../platform/http/server.ts';
import { succeed } from '../../../command.ts';
import { eventually, fails } from '../../../suite.ts';
import { administered, benchSuite } from './bench.ts';

const test = benchSuite("an OpenBaoServer's shares");

const sharesIn = (bench) => bench.secret('openbao-shares').data;
async function ready(newBench, spec) {
  const bench = newBench(spec);
  await bench.reaches('Ready');
  await bench.reaches('SharesOpen', 'Recoverable');
  return bench;
}

test.onBench(
  'a server with another certificate is sent nothing, whatever the Secret says of the CA',
  async (newBench) => {
    const bench = await ready(newBench);
    await bench.members[0].kill();
    bench.members[0].held = true;
    const ca = await certify({ subject: 'CN=other' });
    const requests = [];
    const health = { initialized: true, sealed: true, standby: true, version: 'mock' };
    const mock = createServer(
      await certify({ subject: 'CN=openbao', hosts: [serviceHost(bench.name)], issuer: ca }),
      (request, response) => (requests.push(request.url), response.end(JSON.stringify(health))),
    );
    await once(mock.listen(8200, bench.members[0].ip), 'listening');
    try {
      await bench.reaches('WrongCertificate');
      const input = { server: bench.name, sealed: sharesIn(bench)['shares.age'], ip: bench.members[0].ip };
      await fails(bench.calls.openBaoUnseal(input), 'WrongCertificate');
      await fails(bench.calls.openBaoDeclare({ ...input, declared: {}, logins: {} }), 'WrongCertificate');
      assert.equal(requests, []);

      for (const name of ['shares', 'tls']) bench.secret(`openbao-${name}`).data['ca.crt'] = btoa(ca.cert);
      assert.match((await bench.reaches('WrongCertificate')).message, 'stays sealed');
      assert.equal([...new Set(requests)], ['/v1/sys/health']);
    } finally {
      await close(mock);
    }
  },
);

test.onBench('no call opens them for another namespace or name', async (newBench) => {
  const { calls, name } = newBench();
  const { sealed } = await calls.openBaoPrepare({ server: name, recovery: [] });
  const rest = { sealed, ip: newPodIp(), hosts: [], recovery: [], declared: {}, logins: {}, shares: 1, threshold: 1 };
  for (const server of [
    { ...name, namespace: 'other' },
    { ...name, name: `${name.name}x` },
  ]) {
    for (const call of ['Certify', 'Init', 'Unseal', 'Declare', 'Reseal'])
      await fails(calls[`openBao${call}`]({ ...rest, server }), 'SharesUnreadable', 'sealed for another object');
  }
  await fails(calls.openValues({ object: name, sealed: { key: sealed } }), 'SealRefused');
});

test.onBench(
  "a stray share is cleared; empty storage is refused; and another server's storage is named",
  async (newBench) => {
    const bench = await ready(newBench, { init: { shares: 3, threshold: 2 } });
    const [member] = bench.members;
    const stored = sharesIn(bench)['shares.age'];
    await member.kill();
    bench.startMembers();
    const body = { key: Buffer.alloc(33, 7).toString('base64') };
    await eventually(async () => (await bench.member().ask('PUT', 'sys/unseal', { body })).json.progress === 1);
    await bench.calls.openBaoUnseal({ server: bench.name, sealed: stored, ip: member.ip });
    await bench.reaches('Ready');

    await member.wipe();
    await bench.reaches('StorageEmpty');
    assert.is((await bench.member().health()).initialized, false);

    const split = { secret_shares: 3, secret_threshold: 2 };
    const { json: other } = await bench.member().ask('PUT', 'sys/init', { body: split, timeoutMs: 60_000 });
    await bench.reaches('SharesRejected');
    await bench.idle();
    for (const key of other.keys) await bench.member().ask('PUT', 'sys/unseal', { body: { key } });
    assert.is((await bench.reaches('ClusterChanged')).activeAddress, undefined);
    assert.equal([bench.count('openBaoInit'), sharesIn(bench)['shares.age']], [1, stored]);
  },
);

test.onBench('a snapshot is restored onto an empty volume, as the manual says', async (newBench) => {
  const bench = newBench({ declared: administered('restored') }, 'restored');
  await bench.reaches('InSync', 'Synced');
  const [member] = bench.members;
  const file = join(member.folder, 'snapshot');
  const bao = (args, token) => {
    const trust = { VAULT_CACERT: join(member.folder, 'tls/ca.crt'), VAULT_TLS_SERVER_NAME: 'localhost' };
    const env = { ...trust, HOME: member.folder, VAULT_ADDR: `https://${member.ip}:8200`, VAULT_TOKEN: token };
    return succeed(vaultPath(), args.split(' '), { env });
  };
  await bao(`operator raft snapshot save ${file}`, await bench.adminToken());
  await member.wipe();
  await bench.reaches('StorageEmpty');

  bench.edit({ suspend: true });
  const interim = JSON.parse((await bao('operator init -key-shares=1 -key-threshold=1 -format=json')).output);
  await bao(`operator unseal ${interim.unseal_keys_b64[0]}`);
  await eventually(() => bao(`operator raft snapshot restore -force ${file}`, interim.root_token));
  await bench.reaches('Suspended');
  bench.edit({ suspend: false });
  await bench.reaches('InSync', 'Synced');
  await bench.reaches('Ready');
  assert.ok(await bench.adminToken());
});

test.onBench(
  'a Secret that is damaged or gone is reported while the server still runs, and restoring it heals',
  async (newBench) => {
    const bench = await ready(newBench);
    const secret = bench.secret('openbao-shares');
    const good = secret.data['shares.age'];
    secret.data['shares.age'] = good.slice(0, -8);
    await bench.reaches('SharesUnreadable', 'Recoverable');
    secret.data['shares.age'] = good;

    bench.secrets.delete(bench.keyOf('openbao-shares'));
    assert.match((await bench.reaches('SharesMissing')).message, 'is gone');
    assert.is(bench.secret('openbao-shares'), undefined);

    // As when the volume alone is carried to a new cluster.
    bench.secrets.clear();
    await bench.members[0].kill();
    assert.match((await bench.reaches('SharesMissing')).message, 'has data');
    bench.secrets.set(bench.keyOf('openbao-shares'), { ...secret, metadata: { ...secret.metadata, annotations: {} } });
    await bench.reconciler.run();
    await bench.members[0].kill();
    await bench.reaches('Ready');
    assert.is(bench.count('openBaoInit'), 1);
  },
);

test.onBench(
  'they follow the recovery keys, and come back from the tokens where the namespace may write',
  async (newBench) => {
    const bench = await ready(newBench);
    const path = `shop/openbao/${bench.name.name}`;
    await fails(bench.calls.read({ path }), 'PathNotFound');

    const key = await generateIdentity();
    const opens = () => openBundle(sharesIn(bench)['shares.age'], bench.name, [key]);
    await fails(opens, 'SharesUnreadable', 'sealed to other keys');
    const before = await bench.bundle();
    bench.device.spec.access = [{ namespaces: ['shop'], paths: ['shop/**'], write: true }];
    // One entry that cannot be used does not keep the shares from the other.
    bench.device.spec.recoveryRecipients = [
      `age1${'q'.repeat(58)}`,
      await identityToRecipient(await generateIdentity()),
    ];
    bench.edit({ recoveryRecipients: [await identityToRecipient(key)] });
    assert.match((await bench.reaches('SharesOpen', 'Recoverable')).message, `on the tokens at "${path}"`);
    assert.equal(await opens(), before);

    await bench.idle();
    bench.secrets.clear();
    await bench.members[0].kill();
    await bench.reaches('Ready');
    assert.equal(await bench.bundle(), before);

    bench.edit({ recoveryRecipients: [`age1${'q'.repeat(58)}`] });
    await bench.reaches('InvalidInput', 'Recoverable');
    bench.edit({ recoveryRecipients: [] });
    await bench.reaches('SharesOpen', 'Recoverable');
    await fails(opens, 'SharesUnreadable', 'sealed to other keys');

    await bench.idle();
    const data = { key: btoa('value') };
    await bench.calls.write({ path, change: { kind: 'replace', data } });
    bench.restartHooks();
    await bench.reaches('Conflict', 'Recoverable');
    assert.equal((await bench.calls.read({ path })).record.data, data);
  },
);

test.onBench('each cause of an outage of the pool is the reason why a server stays sealed', async (newBench) => {
  const bench = await ready(newBench);
  await bench.members[0].kill();
  for (const reason of ['NoToken', 'PinRefused', 'AgentUnreachable']) {
    bench.outage = new Fault(reason, 'the cause');
    const { sealed, phase, message } = await bench.reaches(reason);
    assert.equal(
      [sealed, phase, message],
      [true, 'Sealed', `Pod ${bench.name.name}-openbao-0 stays sealed: the cause`],
    );
  }
  bench.outage = undefined;
  await bench.reaches('Ready');
});

test.run();
