import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { loadedIn } from '../../../agent/encryption-agent/api-server.ts';
import { folderAt } from '../../../agent/encryption-agent/folder.ts';
import { tend } from '../../../agent/encryption-agent/node.ts';
import { Fault } from '../../../api/fault.ts';
import { restorePath } from '../../../api/wire/encryption.ts';
import { configPath, keyPath } from '../../../api/wire/kms-node.ts';
import { handWritten, materialOf, ours, shown } from '../../hooks/controllers/clusterencryption/world.ts';
import { scratch, suite } from '../../suite.ts';

const test = suite("a control-plane node's agent");

const STOPPED = new Fault('APIServerSilent', 'stopped');
const MIGRATED = { migrated: [['secrets', 'now']] };

function nodeWith(file) {
  const dir = scratch();
  if (file) writeFileSync(configPath(dir), file.bytes);
  const give = (next, { envelopes, server = { hash: file?.hash }, open = [] } = {}) =>
    tend(folderAt(dir), { given: { 'config.yaml': next.bytes.toString('base64'), ...envelopes }, server, open });
  return { dir, give, holds: (path = configPath) => shown({ bytes: readFileSync(path(dir)) }) };
}

const after = (parent, rules, more) => ours(rules, { revision: 8, parents: [parent.hash], ...more });

test('it writes the file that follows its own, for its owner alone, and reports it', () => {
  const current = ours('2,1,id');
  const [node, next] = [nodeWith(current), after(current, '2,3,1,id')];
  assert.is(node.give(next).file, next.bytes.toString('base64'));
  assert.equal(readFileSync(configPath(node.dir)), next.bytes);
  assert.is(statSync(configPath(node.dir)).mode & 0o777, 0o600);
  assert.equal(readdirSync(node.dir), ['config.yaml', 'restore.yaml']);
});

// prettier-ignore
for (const [what, current, rules, more, message] of [
  ['drops a key with no migration', ours('3,2,1,id'), '3,2,id', {}, 'drops key 1'],
  ['drops one on the migration of another epoch', ours('3,2,1,id'), '3,2,id', { migrated: [['secrets', 'old']] }, 'drops key 1'],
  ['drops one from a hand-written file', handWritten('3,2,1,id'), '3,2,id', { migrated: [['secrets', '']] }, 'drops key 1'],
  ['drops the write key', ours('3,2,id'), '2,id', MIGRATED, 'drops key 3'],
  ['drops an encrypted resource', ours('3,id'), { configmaps: 'id,3' }, MIGRATED, 'drops key 3'],
  ['writes with a key that was not read first', ours('2,id'), '3,2,id', {}, 'writes secrets with key 3'],
  ['names a key that the plugin does not serve', ours('2,id'), '2,k3,id', {}, 'key 3 is not open'],
])
  test(`it refuses a file that ${what}`, () => {
    const { file, fault } = nodeWith(current).give(after(current, rules, more));
    assert.is(file, current.bytes.toString('base64'));
    assert.match(fault.message, message);
  });

test('it passes over a file that was made for another, and one that the hooks did not write', () => {
  const node = nodeWith(ours('2,id'));
  for (const next of [after(ours('1,id'), '2,3,id'), handWritten('2,3,id')]) assert.not.ok(node.give(next).fault);
  assert.is(node.holds(), '2,id');
});

test('a missing file is written, unless the server runs one that the hooks do not know', () => {
  const next = ours('2,id');
  const written = (server) => nodeWith().give(next, { server }).file !== undefined;
  const servers = [{ hash: next.hash }, {}, STOPPED, { hash: 'sha256:other' }, { encrypts: true }];
  assert.equal(servers.map(written), [true, true, true, false, false]);
});

test('a file that it cannot read is never replaced', () => {
  const node = nodeWith({ bytes: 'secret: [' });
  assert.is(atob(node.give(ours('2,id'), { server: STOPPED }).file), 'secret: [');
});

test('an envelope is written before the file that names it, and never replaced', () => {
  const current = ours('1,id');
  const [node, next] = [nodeWith(current), after(current, '1,k2,id')];
  assert.equal(node.give(next, { envelopes: { '2.age': materialOf(2) } }).keys, [
    { id: 2, sealed: materialOf(2), open: false },
  ]);
  assert.is(node.holds(), '1,id');
  node.give(next, { envelopes: { '2.age': materialOf(9), '../3.age': materialOf(3) }, open: [2] });
  assert.equal([node.holds(), readFileSync(keyPath(node.dir, 2), 'base64')], ['1,k2,id', materialOf(2)]);
  assert.equal(readdirSync(node.dir), ['config.yaml', 'keys', 'restore.yaml']);
});

test('it keeps ten old keys with their envelopes for a restore, and no more', () => {
  let current = ours('k1,id');
  const node = nodeWith(current);
  const open = Array.from({ length: 15 }, (_, at) => at + 1);
  for (const id of open.slice(1)) {
    const envelopes = { '1.age': id === 2 ? materialOf(1) : undefined, [`${id}.age`]: materialOf(id) };
    for (const rules of [`k${id - 1},k${id},id`, `k${id},k${id - 1},id`]) {
      current = after(current, rules, MIGRATED);
      assert.not.ok(node.give(current, { envelopes: JSON.parse(JSON.stringify(envelopes)), open }).fault);
    }
  }
  const kept = open.slice(3);
  assert.is(
    node.holds(restorePath),
    `${kept
      .toReversed()
      .map((id) => `k${id}`)
      .join()},id`,
  );
  rmSync(restorePath(node.dir));
  assert.equal(
    node.give(current, { open }).keys.map(({ id }) => id),
    kept,
  );
});

test('a folder that cannot be written is reported, and the file stays', () => {
  const current = ours('2,id');
  const node = nodeWith(current);
  mkdirSync(restorePath(node.dir));
  assert.match(node.give(after(current, '2,3,id')).fault.message, 'restore.yaml is not a regular file');
  assert.is(node.holds(), '2,id');
});

test("it reads what a server has loaded from the server's metrics", () => {
  const controller = 'apiserver_encryption_config_controller';
  const build = (minor) => `kubernetes_build_info{git_version="v1",major="1",minor="${minor}"} 1`;
  const reload = (status, time) =>
    `${controller}_automatic_reload_last_timestamp_seconds{apiserver_id_hash="sha256:a",status="${status}"} ${time}`;
  const info = `${controller}_last_config_info{apiserver_id_hash="sha256:a",hash="sha256:b"} 1`;
  const used =
    'apiserver_storage_transformation_operations_total{status="OK",transformer_prefix="k8s:enc:aescbc:v1:"} 4';
  assert.equal(loadedIn([build(34), info, used, reload('failure', '1.7e+09'), reload('success', '1.6e+09')]), {
    provable: true,
    encrypts: true,
    id: 'sha256:a',
    hash: 'sha256:b',
    reloadFailed: true,
  });
  assert.equal(
    ['33', '34+', '100'].map((minor) => loadedIn([build(minor)]).provable),
    [false, true, true],
  );
});

test.run();
