import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { openIdentities } from '../../../agent/envelope/keyring.ts';
import { openBackup } from '../../../platform/backup.ts';
import { openBundle } from '../../../agent/openbao/bundle.ts';
import { Backup } from '../../../api/wire/backup.ts';
import { seal } from '../../../platform/envelope.ts';
import { fails, suite } from '../../suite.ts';

const test = suite("an envelope's content");
const KEYS = [await generateIdentity()];
const RECIPIENTS = [await identityToRecipient(KEYS[0])];
const sealed = (purpose, content, scope) => seal(purpose, JSON.stringify(content), RECIPIENTS, scope);

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const SECRET = { path: 'app', version: 1, writtenAt: '', metadata: { labels: { a: 'b' } }, data: { a: 'Yg==' } };
const backupOf = (secrets) => ({ format: 1, createdAt: '', secrets });
const mapOf = (value) => Object.fromEntries(times(100, (at) => [`k${at}`, at < 2 ? '' : value]));

for (const [field, bad] of Object.entries({
  path: { ...SECRET, path: '..' },
  'data.k2': { ...SECRET, data: mapOf('?') },
  'earlier.0.version': { ...SECRET, earlier: times(100, () => ({ ...SECRET, version: '' })) },
  'metadata.labels.k2': { ...SECRET, metadata: { labels: mapOf(0) } },
})) {
  test(`of a backup's many mistakes like ${field}, only the first is looked at`, async () => {
    const backup = backupOf([SECRET, ...times(100, () => bad)]);
    assert.is(Backup.safeParse(backup).error.issues.length, 1);
    await fails(openBackup(await sealed('backup', backup), KEYS), 'InvalidInput', `secrets.1.${field}: `);
  });
}

test('a member called __proto__ hides no mistake', () => {
  const data = JSON.parse('{"__proto__": 0, "a": "?"}');
  assert.equal(Backup.safeParse(backupOf([{ ...SECRET, data }])).error.issues[0].path, ['secrets', 0, 'data', 'a']);
});

test('a backup of over a million values is refused unparsed, wherever they are', async () => {
  const backup = { ...backupOf([]), unknown: times(1_000_000, () => 0) };
  await fails(openBackup(await sealed('backup', backup), KEYS), 'InvalidInput', 'more than 1000000 JSON values');
});

test('a backup has at most as many identities as an envelope has recipients', async () => {
  const open = async (count) =>
    openIdentities((await sealed('identities', times(count, String))).toString('base64'), KEYS);
  assert.is((await open(256)).length, 256);
  await fails(open(257), 'InvalidInput', 'more than 256');
});

test("an OpenBaoServer's envelope holds the most shares that a server has, and no endless list", async () => {
  const rest = { format: 1, ca: { cert: '', key: '' }, operator: { roleId: 'r', secretId: 's' } };
  async function open(shares) {
    const file = await sealed('shares', { ...rest, init: { shares, threshold: 2, rootToken: '' } }, 'shop/bao');
    return openBundle(file.toString('base64'), { namespace: 'shop', name: 'bao' }, KEYS);
  }
  assert.is((await open(times(255, String))).init.shares.length, 255);
  await fails(open(times(2000, Number)), 'SharesUnreadable', 'more than 1024');
});

test.run();
