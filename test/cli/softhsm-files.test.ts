import { chmodSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { onPath } from '../../dev/programs.ts';
import { execute } from '../command.ts';
import { suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite("direct mode, when SoftHSM's files are at fault");

/** Without these capabilities, root obeys a file's mode like any user. */
const DROP = [onPath('setpriv') ?? 'setpriv', '--bounding-set=-dac_override,-dac_read_search', '--inh-caps=-all'];
const node = [...(process.getuid() === 0 ? DROP : []), process.execPath];

async function tokenWithSecret() {
  const token = await directToken({ node });
  await token.hsm('create shop/db --from-literal password=one');
  const store = join(token.dir, 'store');
  return { ...token, store, folder: join(store, readdirSync(store)[0]) };
}

test("objects that are another user's give an error: never an old value, absence or a short backup", async () => {
  const { hsm, folder, cwd } = await tokenWithSecret();
  const before = readdirSync(folder);
  await hsm('update shop/db --from-literal password=two');
  await hsm('create shop/api --from-literal token=x');
  const added = readdirSync(folder).filter((file) => !before.includes(file));
  for (const file of added) chmodSync(join(folder, file), 0);
  for (const command of ['get shop/db', 'get shop/api', 'list', 'backup b.age', 'update shop/db --from-literal a=b'])
    await hsm.refused(command, 5, /cannot read .*\.object: permission is denied.*chown/);
  assert.equal(readdirSync(cwd), []);
  for (const file of added) chmodSync(join(folder, file), 0o600);
  assert.equal((await hsm.json('get shop/db')).data, { password: 'two' });
});

test('a token that cannot be read or written is named, and its PIN is not blamed', async () => {
  const { hsm, folder } = await tokenWithSecret();
  for (const [path, mode, cause] of [
    [folder, 0, 'read'],
    [folder, 0o500, 'write'],
    [join(folder, 'token.object'), 0, 'read'],
    [join(folder, 'token.object'), 0o400, 'write'],
  ]) {
    chmodSync(path, mode);
    await hsm.refused('list', 5, `cannot ${cause} ${path}: permission is denied`).finally(() => chmodSync(path, 0o700));
  }
  assert.equal((await hsm.json('list')).secrets, ['shop/db']);
});

test('a missing configuration or token folder is named', async () => {
  const { hsm, store, source } = await tokenWithSecret();
  const conf = source.env.SOFTHSM2_CONF;
  writeFileSync(conf, `directories.tokendir = /old\r\n  directories.tokendir=${store}  # moved\r\n`);
  await hsm('get shop/db');
  rmSync(store, { recursive: true });
  await hsm.refused(
    'list',
    5,
    `${store}: there is no such file or folder; check that folder, and directories.tokendir`,
  );
  rmSync(conf);
  await hsm.refused('list', 5, `${conf}: there is no such file or folder; check SOFTHSM2_CONF`);
});

const { code } = await execute(node[0], [...node.slice(1), '--version']).catch(() => ({}));
test.run(code === 0 ? undefined : 'root ignores the modes of files, and setpriv cannot make it obey them');
