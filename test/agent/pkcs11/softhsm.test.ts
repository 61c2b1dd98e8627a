import { copyFileSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { softHsmIn } from '../../../dev/softhsm.ts';
import { fails, scratch, suite } from '../../suite.ts';
import { openStore, read, write } from '../store/bench.ts';
import { realToken, softHsmToken } from '../store/real-token.ts';

const test = suite("SoftHSM's files");
const modules = [];
test.afterEach(() => Promise.all(modules.splice(0).map((module) => module.close())));

/** A store whose worker first runs `code`. */
function storeOn({ source, pin }, code = '', options = {}) {
  const imports = `import fs from 'node:fs'; import { createRequire, syncBuiltinESMExports } from 'node:module';`;
  const NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(imports + code)}`;
  const module = realToken({ ...source, env: { ...source.env, NODE_OPTIONS } }, pin).module();
  modules.push(module);
  return openStore(module, { pin, ...options });
}

const folderOf = ({ folder }) => join(folder, 'store', readdirSync(join(folder, 'store'))[0]);

/** A model of a disk that keeps only what was flushed: each file's bytes, and the folder's list of names. */
function forgetfulDisk(token) {
  const disk = scratch();
  const code = `
    const { fsyncSync } = fs;
    fs.fsyncSync = (file) => {
      fsyncSync(file);
      const path = fs.readlinkSync('/proc/self/fd/' + file);
      if (fs.fstatSync(file).isDirectory()) fs.writeFileSync('${disk}/names', fs.readdirSync(path).join());
      else fs.copyFileSync(path, '${disk}/' + path.split('/').pop());
    };
    syncBuiltinESMExports();`;
  function afterPowerCut() {
    const folder = scratch();
    const source = softHsmIn(folder);
    mkdirSync(join(folder, 'store/token'));
    const names = readFileSync(join(disk, 'names'), 'utf8').split(',');
    for (const name of readdirSync(disk).filter((each) => names.includes(each)))
      copyFileSync(join(disk, name), join(folder, 'store/token', name));
    return storeOn({ source, pin: token.pin });
  }
  return { code, afterPowerCut };
}

const NO_WATCHES = `
  const { default: koffi } = await import('${import.meta.resolve('koffi')}');
  const { load } = koffi;
  koffi.load = () => ({ func: (name) => (name.includes('inotify') ? () => -1 : load(null).func(name)) });`;

for (const [where, host] of [
  ['', ''],
  [', also on a host that is out of inotify watches', NO_WATCHES],
]) {
  test(`a power cut loses no acknowledged write, and brings back no destroyed version${where}`, async () => {
    const token = await softHsmToken();
    const { code, afterPowerCut } = forgetfulDisk(token);
    const store = await storeOn(token, code + host, { history: 0, capacity: { objectBytes: 512 } });
    for (const key of ['one', 'two'.repeat(600)]) {
      const { data, head } = await write(store, 'app', { key });
      const survivor = await afterPowerCut();
      assert.equal([await read(survivor, 'app'), survivor.versions('app')], [data, [head]]);
    }
  });
}

test('what a killed process had not flushed is flushed before the next one serves it', async () => {
  const token = await softHsmToken();
  const { code, afterPowerCut } = forgetfulDisk(token);
  const { data } = await write(await storeOn(token), 'app', { key: 'value' });
  await storeOn(token, code);
  assert.equal(await read(await afterPowerCut(), 'app'), data);
});

test("a login that is killed once it has truncated the token's file loses nothing", async () => {
  const token = await softHsmToken();
  const { data } = await write(await storeOn(token), 'app', { key: 'value' });
  const file = join(folderOf(token), 'token.object');
  const dying = `
    createRequire('${import.meta.url}')('pkcs11js').PKCS11.prototype.C_Login = () => {
      fs.truncateSync('${file}');
      process.kill(process.pid, 'SIGKILL');
    };`;
  await fails(storeOn(token, dying), 'TokenFailed', 'SIGKILL');
  assert.is(statSync(file).size, 0);
  assert.equal(await read(await storeOn(token), 'app'), data);
  assert.not.match(readdirSync(folderOf(token)).join(), 'before-login');
});

test('no login is begun on a full disk', async () => {
  const full = `fs.statfsSync = () => ({ blocks: 9, bfree: 0, bavail: 0, bsize: 4096 }); syncBuiltinESMExports();`;
  await fails(storeOn(await softHsmToken(), full), 'TokenFailed', 'the disk is full');
});

test.run();
