// The real tpm2-pkcs11 module on swtpm, a SIMULATED TPM.
import { spawn } from 'node:child_process';
import * as assert from 'uvu/assert';
import { ModuleScanner } from '../../agent/discovery/module-scanner.ts';
import { TRIPLET } from '../../agent/discovery/modules.ts';
import { read, write } from '../agent/store/bench.ts';
import { storeContract } from '../agent/store/contract.ts';
import { realToken, withReusedWorkers } from '../agent/store/real-token.ts';
import { Cluster, tended } from '../agent/pin/cluster.ts';
import { eventually, scratch } from '../suite.ts';
import { isolatedSuite, lacking } from './isolated.ts';

const LIBRARY = `/usr/lib/${TRIPLET}/pkcs11/libtpm2_pkcs11.so`;
const TCTI = `/usr/lib/${TRIPLET}/libtss2-tcti-swtpm.so.0`;
const missing = lacking('swtpm, libtpm2-pkcs11-1 and libtss2-tcti-swtpm0', 'swtpm', LIBRARY, TCTI);
const isolated = (name) => isolatedSuite(name, import.meta.url);

/** Starts a blank TPM, and has the agent provision it. */
async function provisionedTpm() {
  const ports = ['--server', 'type=tcp,port=2321', '--ctrl', 'type=tcp,port=2322'];
  const state = ['--tpmstate', `dir=${scratch()}`, '--flags', 'not-need-init,startup-clear'];
  spawn('swtpm', ['socket', '--tpm2', ...state, ...ports], { stdio: 'ignore' });
  const env = {
    TPM2_PKCS11_TCTI: 'swtpm:host=127.0.0.1,port=2321',
    TPM2_PKCS11_STORE: scratch(),
    TPM2_PKCS11_BACKEND: 'esysdb',
    TPM2_PKCS11_LOG_LEVEL: '0',
  };
  const real = realToken({ library: LIBRARY, env }, 'tpm-pin');
  const context = new Cluster(real.pin).context('node', {
    discovery: { slots: true },
    pkcs11: { autoProvision: true },
  });
  const scanner = new ModuleScanner(real.module(), { ...context, bus: () => undefined, vacancies: () => 1 });
  await eventually.passes(() =>
    assert.ok([...scanner.tokens.values()][0]?.opened, (scanner.fault ?? scanner.unusable[0]?.fault)?.message),
  );
  await scanner.close();
  return real;
}

storeContract('a simulated TPM', async () => withReusedWorkers(await provisionedTpm()), isolated).run(missing);

const test = isolated('a simulated TPM');

test('is provisioned, refuses a wrong PIN, and keeps its secrets through a rotation', async () => {
  const real = await provisionedTpm();
  const cluster = new Cluster('wrong-pin');
  const first = await cluster.start(real.module());
  assert.is(await tended(first), 'Refused');
  cluster.pin = real.pin;
  await tended(first);
  const { data } = await write(first.opened.tokenReplica.store, 'app', { key: 'kept' });
  cluster.rotateTo('new-pin');
  assert.is(await tended(first), 'Accepted');

  const second = await new Cluster('new-pin').start(real.module());
  await tended(second);
  assert.equal(await read(second.opened.tokenReplica.store, 'app'), data);
});

test.run(missing);
