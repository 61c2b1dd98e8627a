// What OpenBao does with an OpenBaoServer's configuration, and Vault does not.
import { execFile, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { START_MS } from '../e2e/openbao.ts';
import { administered, benchSuite } from '../hooks/controllers/openbaoserver/bench.ts';
import { eventually } from '../suite.ts';

const { VAULT_BIN } = process.env;
const test = benchSuite('an OpenBaoServer, on OpenBao');
const logOf = ({ folder }) => readFileSync(join(folder, 'log'), 'utf8');

test.onBench("the active member answers a standby's reads, and logs them without their values", async (newBench) => {
  const { appRoles, ...declared } = administered('');
  const bench = newBench(
    { replicas: 2, declared: { ...declared, appRoles: [{ ...appRoles.at(-1), secretName: 'audited-admin' }] } },
    'audited',
  );
  const states = await eventually(async () => {
    const found = (await bench.reaches('Ready')).members.map(({ state }) => state);
    return found.includes('Standby') && found;
  }, START_MS);
  const [active, standby, token] = [states.indexOf('Active'), states.indexOf('Standby'), await bench.adminToken()];
  const body = { data: { password: 'never-in-the-log' } };
  await eventually(
    async () => (await bench.member(active).ask('POST', 'secret/data/db', { token, body })).status === 200,
  );
  await eventually.passes(async () =>
    assert.equal((await bench.member(standby).ask('GET', 'secret/data/db', { token })).json.data.data, body.data),
  );
  const operationsAt = (at) =>
    logOf(bench.members[at])
      .split('\n')
      .filter((line) => line.includes('"type":"response"') && line.includes('"path":"secret/data/db"'))
      .map((line) => JSON.parse(line).request.operation);
  assert.equal([operationsAt(active).at(-1), operationsAt(standby)], ['read', []]);
  for (const secret of [body.data.password, token]) assert.not.match(logOf(bench.members[active]), secret);
});

test.onBench("the manual's commands give a root token, also on a server with an earlier policy", async (newBench) => {
  const bench = newBench({ init: { shares: 3, threshold: 2 } });
  const { address } = await bench.reaches('Ready');
  const [{ init, operator }, [{ ip, folder }]] = [await bench.bundle(), bench.members];
  const env = {
    HOME: folder,
    VAULT_ADDR: `https://${ip}:8200`,
    VAULT_CACERT: join(folder, 'tls/ca.crt'),
    VAULT_TLS_SERVER_NAME: new URL(address).hostname,
    BAO_FORMAT: 'json',
  };
  async function bao(words, input) {
    const running = promisify(execFile)(VAULT_BIN, words.split(' '), { env });
    running.child.stdin.end(input);
    return JSON.parse((await running).stdout);
  }
  env.BAO_TOKEN = await bao(
    `write -field=token auth/hsm-secrets/login role_id=${operator.roleId} secret_id=-`,
    operator.secretId,
  );

  const earlier = { policy: 'path "sys/policies/acl/*" { capabilities = ["create", "update"] }' };
  await bench.member().ask('POST', 'sys/policies/acl/hsm-secrets', { token: env.BAO_TOKEN, body: earlier });
  assert.is((await bench.member().ask('GET', 'sys/generate-root-token/attempt', { token: env.BAO_TOKEN })).status, 403);
  bench.restartHooks();
  await bench.reaches('InSync', 'Synced');

  const { nonce, otp } = await bao('operator generate-root -init');
  let progress;
  for (const share of init.shares.slice(0, 2)) progress = await bao(`operator generate-root -nonce=${nonce} -`, share);
  const { token } = await bao(`operator generate-root -decode=- -otp=${otp}`, progress.encoded_token);
  assert.equal((await bench.member().ask('GET', 'auth/token/lookup-self', { token })).json.data.policies, ['root']);
});

test.onBench('a server that ran without the audit device has it from its next start', async (newBench) => {
  const bench = newBench();
  const [member] = bench.members;
  const { config } = member;
  member.config = config.replace(/^audit [^]*?^}/m, '');
  await bench.reaches('Ready');
  assert.not.match(logOf(member), '"type":"request"');
  await member.kill();
  member.config = config;
  bench.restartHooks();
  await bench.reaches('InSync', 'Synced');
  assert.match(logOf(member), '"type":"request"');
});

const isOpenBao = VAULT_BIN && spawnSync(VAULT_BIN, ['version'], { encoding: 'utf8' }).stdout?.startsWith('OpenBao');
test.run(isOpenBao ? undefined : 'set VAULT_BIN to an OpenBao of 2.6 or later');
