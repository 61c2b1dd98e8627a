import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cacheFolder, onPath } from '../../dev/programs.ts';
import { packagePath } from '../../platform/package.ts';
import { scratch } from '../suite.ts';

const BASE = `localhost/base:${process.version}`;
const CERTIFICATES = '/etc/ssl/certs/ca-certificates.crt';

const buildah = (...args) =>
  execFileSync('buildah', ['--root', join(cacheFolder(), 'images'), ...args], {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 2],
  }).trim();

function build(tag, folder, dockerfile) {
  console.error(`Building ${tag}...`);
  if (dockerfile) writeFileSync(join(folder, 'Dockerfile'), dockerfile);
  buildah(
    'build',
    '--isolation=chroot',
    '--pull-never',
    '--layers',
    `--build-arg=BASE=${BASE}`,
    `--tag=${tag}`,
    folder,
  );
}

/** Debian with this machine's Node.js, npm and trusted certificates, so that no registry of images is needed. */
function buildBase() {
  if (buildah('images', '--format={{.Name}}:{{.Tag}}').split('\n').includes(BASE)) return;
  const folder = scratch();
  const root = join(folder, 'root');
  console.error('Making a Debian base image...');
  execFileSync('debootstrap', ['--variant=minbase', 'bookworm', root], { stdio: ['ignore', 'ignore', 2] });
  const prefix = dirname(dirname(process.execPath));
  cpSync(process.execPath, join(root, 'usr/local/bin/node'));
  cpSync(join(prefix, 'include/node'), join(root, 'usr/local/include/node'), { recursive: true });
  cpSync(dirname(dirname(realpathSync(onPath('npm')))), join(root, 'usr/local/lib/node_modules/npm'), {
    recursive: true,
    verbatimSymlinks: true,
  });
  symlinkSync('../lib/node_modules/npm/bin/npm-cli.js', join(root, 'usr/local/bin/npm'));
  mkdirSync(join(root, 'opt'), { recursive: true });
  if (existsSync(CERTIFICATES)) cpSync(CERTIFICATES, join(root, 'opt/certificates.crt'));
  const registry = execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim();
  const env = `PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin NODE_EXTRA_CA_CERTS=/opt/certificates.crt npm_config_nodedir=/usr/local npm_config_registry=${registry}`;
  build(BASE, folder, `FROM scratch\nCOPY root /\nENV ${env}\n`);
}

/** Writes an archive of each image into `folder`. */
export function buildImages(folder, metacontroller, server) {
  buildBase();
  build('localhost/hsm-secrets:test', packagePath());
  // As docs/install.md says to add a vendor's module. It also gets a virtual card reader.
  const vendor =
    'FROM localhost/hsm-secrets:test\nUSER root\nRUN apt-get update && apt-get install -y --no-install-recommends libsofthsm2 vsmartcard-vpcd\n';
  build('localhost/vendor:test', scratch(), vendor);
  // It is also the Pods' sandbox, and the application.
  const tools = scratch();
  cpSync(metacontroller, join(tools, 'metacontroller'));
  build('localhost/tools:test', tools, `FROM ${BASE}\nCOPY metacontroller /usr/bin/\nCMD ["sleep", "inf"]\n`);
  // A stand-in for OpenBao's own image, with its command and nothing else of it.
  const openbao = scratch();
  cpSync(realpathSync(server), join(openbao, 'bao'));
  build('localhost/openbao:test', openbao, `FROM ${BASE}\nCOPY bao /usr/bin/\n`);
  for (const name of ['hsm-secrets', 'vendor', 'tools', 'openbao']) {
    buildah(
      'push',
      '--quiet',
      `localhost/${name}:test`,
      `docker-archive:${join(folder, name)}.tar:localhost/${name}:test`,
    );
  }
}
