import { cpSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { RECORDS_DIR } from '../../api/names.ts';
import { hostPath, nodeName } from '../../dev/layout.ts';
import { newToken, plug, unplug } from '../../dev/tokens.ts';
import { eventually, scratch } from '../suite.ts';
import { encoded, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';

const { test, stack, run } = onStack('records on the nodes, and a revocation', {
  nodes: 3,
  tokens: 3,
  storage: 'node',
});
const [PATH, SEALED] = ['default/payroll', 'default/sealed'];
const tokens = async () => (await stack.api('GET', '/hsm/pool')).data.tokens;
const tokenOn = async (node) => (await tokens()).find((token) => token.nodeName === nodeName(node));
const recordsOn = (node) => hostPath(stack.dir, nodeName(node), RECORDS_DIR);
const agentOn = (node) => `hsm-secrets.dev-discovery.${nodeName(node)}`;
const filesIn = (folder) =>
  readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
const objectsOf = (serial) => filesIn(join(stack.dir, 'tokens', serial, 'store'));

const healthy = (storage, count = 3) =>
  eventually.passes(async () => {
    assert.equal(
      (await tokens()).map((token) => [token.health, token.storage, token.recordFormat]),
      Array.from({ length: count }, () => ['Healthy', storage, 2]),
    );
  }, 90_000);

const shows = (serial, wanted) =>
  eventually(async () =>
    (await tokens()).some(({ serialNumber, health }) => serialNumber === serial && health === wanted),
  );

const conditions = (expected) =>
  eventually.passes(async () => {
    const found = (await stack.pool()).conditions.filter(({ type }) =>
      ['Encrypted', 'HasRoom', 'Moving'].includes(type),
    );
    assert.equal(Object.fromEntries(found.map(({ type, status }) => [type, status])), expected);
  });

test('a secret is delivered from the disks, which hold nothing in clear, and no token is written to', async () => {
  await healthy('node');
  const before = stack.serials.map(objectsOf);
  for (let count = 1; count < 12; count++) await stack.store(PATH, { passphrase: `${MARKER} ${count}` });
  await stack.deliver(PATH, { passphrase: MARKER });
  assert.is((await stack.hsm.json(`history ${PATH}`)).revisions.length, 10);
  assert.equal(stack.serials.map(objectsOf), before);
  for (const root of [1, 2, 3].map(recordsOn)) {
    const everything = filesIn(root).map((name) => name + readFileSync(join(root, name), 'latin1'));
    assert.ok(everything.length > 10);
    assert.not.match(everything.join(), new RegExp(`${MARKER}|payroll|passphrase`));
  }
  await conditions({ Encrypted: 'True', HasRoom: 'True' });
});

test('the API server keeps the recovery key, the encryption and the field itself', async () => {
  for (const [spec, message] of [
    [{ recoveryRecipients: null }, 'add recoveryRecipients'],
    [{ recordFormat: 1 }, 'always encrypted'],
    [{ storage: null }, 'set storage: token'],
  ]) {
    const patch = `-n hsm-secrets patch hsmdevice dev --type=merge -p ${JSON.stringify({ spec })}`;
    assert.match((await stack.tryKubectl(patch)).errors, message);
  }
});

/** An agent reports a token's usage a moment after its health. */
const holdsSecrets = (node, count) =>
  eventually.passes(async () => assert.is((await tokenOn(node)).capacity.secrets, count));

test('a wiped disk is a newcomer, and is filled', async () => {
  const { tokenId } = await tokenOn(1);
  for (const folder of readdirSync(recordsOn(1))) renameSync(join(recordsOn(1), folder), join(scratch(), folder));
  assert.is((await eventually(() => stack.hsm(`get ${PATH} --key passphrase`))).output, `${MARKER}\n`);
  await eventually(async () => ![tokenId, undefined].includes((await tokenOn(1))?.tokenId));
  await healthy('node');
  await holdsSecrets(1, 1);
});

test('a disk that was put back is not read, until a person takes it', async () => {
  const [{ serialNumber }, earlier] = [await tokenOn(2), scratch()];
  cpSync(recordsOn(2), earlier, { recursive: true });
  await stack.store('default/later', { key: MARKER });
  await healthy('node');
  await eventually(async () => {
    const { data } = await stack.get(SECRETS, 'hsm-secrets/dev-hsm-state');
    const last = Math.max(...filesIn(recordsOn(2)).map((name) => Number.parseInt(name.split('/')[1]) || 0));
    const { disk } = JSON.parse(
      /\{.*/.exec(readFileSync(join(recordsOn(2), readdirSync(recordsOn(2))[0], 'journal'), 'utf8')),
    );
    return new Map(JSON.parse(atob(data['disks.v1']))).get(disk) >= last;
  });
  const release = stack.kill(agentOn(2));
  rmSync(recordsOn(2), { recursive: true });
  cpSync(earlier, recordsOn(2), { recursive: true });
  release();
  await shows(serialNumber, 'Duplicate');
  assert.match((await stack.hsm('pool')).output, 'put back to an earlier copy');
  await stack.hsm(`pool add ${serialNumber}`);
  await healthy('node');
  await holdsSecrets(2, 2);
});

test('direct mode reads a token with its folder, and names the flag without it', async () => {
  const { serialNumber } = await tokenOn(3);
  unplug(stack.dir, serialNumber);
  await shows(serialNumber, 'Missing');
  const direct = stack.direct(serialNumber);
  await direct.refused(`get ${PATH}`, 5, '--records');
  assert.is((await direct(`--records ${recordsOn(3)} get ${PATH} --key passphrase`)).output, `${MARKER}\n`);
  plug(stack.dir, serialNumber);
  await healthy('node');
});

test('the records move to the tokens, and no Secret changes', async () => {
  const states = await stack.record(PATH);
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec: { storage: 'token' } });
  await healthy('token');
  await conditions({ Encrypted: 'True', HasRoom: 'True' });
  await stack.reaches(PATH, 'InSync');
  assert.equal([states.length, [1, 2, 3].flatMap((node) => filesIn(recordsOn(node)))], [1, []]);
  assert.is((await stack.hsm('get default/later --key key')).output, `${MARKER}\n`);
});

test('a revoked token opens nothing that is sealed later, and only an approved token joins', async () => {
  const input = JSON.stringify(manifest(SECRETS, SEALED, { data: encoded({ key: MARKER }) }));
  const [file, before] = [join(stack.dir, 'sealed.yaml'), (await stack.hsm('seal', { input })).output];
  writeFileSync(file, before);
  await stack.hsm('backup earlier.age');
  const [{ serialNumber: stolen }, { recipients }] = [await tokenOn(3), await stack.pool()];
  unplug(stack.dir, stolen);
  const held = objectsOf(stolen);
  await stack.hsm.refused(`pool revoke ${stolen}`, 1, '--force');
  assert.match((await stack.hsm(`pool revoke ${stolen} --force`)).output, PATH);
  await eventually(async () => (await stack.pool()).recipients?.some((each) => !recipients.includes(each)));
  assert.equal((await stack.pool()).revoked, [stolen]);

  await stack.hsm('restore earlier.age');
  await stack.hsm('backup later.age');
  assert.match((await stack.hsm('reseal sealed.yaml')).output, '1 of 1 value');
  await stack.kubectl(`apply -f ${file}`);
  await stack.holds(SEALED, { key: MARKER });
  const thief = stack.direct(stolen);
  await thief(`restore ${join(stack.dir, 'earlier.age')} --dry-run`);
  await thief.refused(`restore ${join(stack.dir, 'later.age')} --dry-run`, 1, 'sealed to other keys');
  await thief.refused(`reseal ${file}`, 1, 'sealed.yaml');

  const fresh = await newToken(stack.dir);
  for (const serial of [stolen, fresh]) plug(stack.dir, serial, 3);
  await Promise.all([shows(stolen, 'Revoked'), shows(fresh, 'NotApproved')]);
  await stack.hsm.refused(`pool add ${stolen}`, 4, 'initialise it again');
  await stack.hsm(`pool add ${fresh}`);
  await shows(fresh, 'Healthy');
  unplug(stack.dir, stolen);
  await healthy('token');
  assert.equal(objectsOf(stolen), held);
});

run();
