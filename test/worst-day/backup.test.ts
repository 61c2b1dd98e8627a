// One story, in order: backups of a pool in trouble, the loss of all its tokens, and a restore onto new ones.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { CLUSTER_HSM_SECRETS, HSM_DEVICES, HSM_SECRETS, SECRETS } from '../../api/kube/resource.ts';
import { hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';

const { test, stack, run } = onStack('backup and restore on the worst day', { nodes: 3, tokens: 3 });
const RESTORE = 'restore nightly.age --identity recovery.txt';
const value = (text) => `${MARKER}-${text}`;
const nightly = () => readFileSync(join(stack.dir, 'nightly.age'));
const sourced = (name, sources, spec) => hsmSecret(`default/${name}`, { hsmPath: undefined, sources, ...spec });
const GENERATED = sourced('generated', [{ path: 'default/generated', generate: { key: {} } }]);

const tokens = async () => (await stack.api('GET', '/hsm/pool')).data.tokens;
const healthIs = (health, count) =>
  eventually(async () => (await tokens()).filter((token) => token.health === health).length === count);
const dataOf = async (name) => (await stack.get(SECRETS, `default/${name}`))?.data;
const paths = async () => (await stack.api('GET', '/hsm/secrets')).data.secrets;

async function replaceTokens(names) {
  const old = (await tokens()).map(({ serialNumber }) => serialNumber);
  for (const name of stack.plugged) await stack.dev(`unplug DIR ${name}`);
  await healthIs('Missing', old.length);
  for (const serialNumber of old)
    await eventually(
      async () => (await stack.api('POST', '/hsm/pool/forget', { serial: serialNumber, force: true })).success,
    );
  for (const [at, name] of names.entries()) {
    mkdirSync(join(stack.dir, 'tokens', name));
    await stack.dev(`plug DIR ${name} --node ${at + 1}`);
  }
  stack.plugged = names;
  await healthIs('Healthy', names.length);
}

test('with a majority a backup is whole, though a member is away', async (context) => {
  const identity = await generateIdentity();
  writeFileSync(join(stack.dir, 'recovery.txt'), identity);
  const access = [{ namespaces: ['default'], paths: ['default/**'], write: true }];
  const spec = { access, recoveryRecipients: [await identityToRecipient(identity)], pkcs11: { autoProvision: true } };
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec });
  await stack.reaches('hsm-secrets/dev', 'Serving', HSM_DEVICES);
  await healthIs('Healthy', 3);
  stack.plugged = stack.serials;
  await eventually(() => stack.store('default/signing', { key: value('first') }));
  await stack.store('default/signing', { key: value('second') });
  await stack.store('default/flags/a', { key: value('a') });
  await stack.dev(`unplug DIR ${stack.serials[2]}`);
  await healthIs('Missing', 1);
  for (const name of ['db', 'extra', 'url', 'paused']) await stack.store(`default/${name}`, { key: value(name) });
  await stack.apply(
    GENERATED,
    hsmSecret('default/db'),
    hsmSecret('default/paused', { autoSync: false }),
    hsmSecret('default/url', { template: { data: { url: 'https://{{ .key }}' } } }),
    sourced('pinned', [{ path: 'default/signing', version: 1 }]),
    sourced('optional', [{ path: 'default/extra', optional: true }]),
    sourced('flags', [{ glob: 'default/flags/*', prefixWithPath: true, optional: true }]),
    manifest(CLUSTER_HSM_SECRETS, '/wide', {
      spec: { hsmPath: 'default/db', namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'default' } } },
    }),
  );
  context.names = ['db', 'flags', 'optional', 'paused', 'pinned', 'url'];
  for (const name of [...context.names, 'generated']) await stack.reaches(`default/${name}`, 'InSync');
  await stack.store('default/paused', { key: value('waiting') });
  assert.is((await stack.hsm.json('backup nightly.age')).secrets, 7);
  context.lastBackupTime = await eventually(async () => (await stack.pool()).lastBackupTime);
});

test('with one token that is behind, a backup fails, keeps the file and is not counted', async ({ lastBackupTime }) => {
  const [a, b, c] = stack.serials;
  const good = nightly();
  for (const serial of [a, b]) await stack.dev(`unplug DIR ${serial}`);
  await healthIs('Missing', 3);
  await stack.dev(`plug DIR ${c} --node 3`);
  await healthIs('Healthy', 1);
  await stack.hsm.refused('backup nightly.age --force', 5, /no backup was written.*--partial/);
  await stack.direct(a).refused(`backup ${join(stack.dir, 'nightly.age')} --force`, 5, 'too few');
  assert.equal(nightly(), good);
  assert.is((await stack.hsm.json('backup one.age --partial')).secrets, 2);
  assert.is((await stack.api('POST', '/hsm/backup/done', {})).error.reason, 'NoQuorum');
  for (const [at, serial] of [a, b].entries()) await stack.dev(`plug DIR ${serial} --node ${at + 1}`);
  await healthIs('Healthy', 3);
  assert.is((await stack.pool()).lastBackupTime, lastBackupTime);
});

test('blank tokens in place of the pool change no Secret, and nothing is generated, pushed or backed up', async (context) => {
  await stack.store('default/db', { key: value('today') });
  await stack.store('default/url', { key: value('moved') });
  await stack.store('default/flags/b', { key: value('b') });
  for (const name of ['db', 'wide']) await stack.holds(`default/${name}`, { key: value('today') });
  await stack.holds('default/url', { url: `https://${value('moved')}` });
  await stack.holds('default/flags', { a_key: value('a'), b_key: value('b') });
  for (const name of ['db', 'url', 'flags']) await stack.reaches(`default/${name}`, 'InSync');
  context.generated = await dataOf('generated');
  context.states = await Promise.all([...context.names, 'wide'].map((name) => stack.record(`default/${name}`)));

  await replaceTokens(['new-1', 'new-2', 'new-3']);
  await stack.delete(HSM_SECRETS, 'default/generated');
  await stack.gone(SECRETS, 'default/generated');
  const annotations = { 'hsm.j5t.io/push': 'true' };
  await stack.apply(GENERATED, manifest(SECRETS, 'default/pushed', { data: { key: 'dg==' } }, { annotations }));
  for (const name of [...context.names, 'generated']) await stack.reaches(`default/${name}`, 'PoolChanged');
  await eventually(async () =>
    (await stack.get(SECRETS, 'default/pushed')).metadata.annotations['hsm.j5t.io/push-status'].startsWith(
      'PoolChanged',
    ),
  );
  assert.equal(await paths(), []);
  assert.is((await stack.pool()).conditions.find(({ type }) => type === 'Delivering').reason, 'PoolChanged');
  await stack.hsm.refused('backup nightly.age --force', 6, 'are another pool');
});

test('a restore brings back versions by number, and names the Secrets that are newer', async ({ generated }) => {
  const newerIn = ({ newer }) => [...new Set(newer.map(({ path }) => path))].toSorted();
  const lacking = ['default/db', 'default/flags/b', 'default/url'];
  assert.equal(newerIn(await stack.hsm.json(`${RESTORE} --dry-run`)), lacking);
  const report = await stack.hsm.json(RESTORE);
  assert.equal([newerIn(report), report.renumbered], [lacking, []]);
  for (const name of ['pinned', 'optional', 'generated']) await stack.reaches(`default/${name}`, 'InSync');
  await stack.reaches('default/paused', 'Paused');
  for (const name of ['db', 'flags', 'url'])
    assert.match((await stack.reaches(`default/${name}`, 'SourceBehind')).ready.message, '--store-newer');
  await stack.reaches('/wide', 'SourceBehind', CLUSTER_HSM_SECRETS);
  assert.equal(await dataOf('generated'), generated);
});

test('--store-newer stores what can be read back, and a person writes the rest', async ({ states }) => {
  const { output } = await stack.hsm.refused(`${RESTORE} --store-newer`, 6, '1 newer value could not be stored');
  assert.match(output, /stored {2}default\/db: version 2/);
  assert.match(output, /default\/url.*cannot be read back/);
  await stack.store('default/url', { key: value('moved') });
  for (const name of ['db', 'flags', 'url']) await stack.reaches(`default/${name}`, 'InSync');
  await stack.reaches('/wide', 'InSync', CLUSTER_HSM_SECRETS);
  assert.equal((await stack.hsm.json(RESTORE)).newer, []);
  for (const seen of states) assert.is(new Set(seen.map((secret) => JSON.stringify(secret?.data))).size, 1);

  await stack.store('default/db', { key: value('tomorrow') });
  await stack.holds('default/db', { key: value('tomorrow') });
  await eventually(async () => (await paths()).includes('default/pushed'));
  await stack.hsm('backup second.age');
  const opened = await stack.api('POST', '/hsm/backup/open', { file: nightly().toString('base64') });
  assert.is(opened.data.secrets.length, 7);
});

test('with no backup, targets wait until a person accepts the new pool', async () => {
  await replaceTokens(['last']);
  await stack.store('default/db', { key: value('afresh') });
  await stack.reaches('default/db', 'PoolChanged');
  await stack.hsm.refused('accept-pool', 1, 'was not accepted');
  await stack.holds('default/db', { key: value('tomorrow') });
  await stack.hsm('accept-pool', { input: 'accept\n' });
  await stack.holds('default/db', { key: value('afresh') });
});

run();
