// Builds the images, then runs each of this folder's suites, or those named, beside a real kubelet of its own.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { installPrograms, metacontrollerPath, onPath, programPath, vaultPath } from '../../dev/programs.ts';
import { scratch } from '../suite.ts';
import { buildImages } from './images.ts';
import { corednsPath, helmPath } from '../tools.ts';

const PACKAGES = 'buildah containerd containernetworking-plugins debootstrap iproute2 iptables nftables runc';

function obstacle() {
  if (process.getuid() !== 0) return 'a kubelet needs root';
  if (!existsSync('/sys/fs/cgroup/memory'))
    return 'its isolation is written for cgroup v1, which this host does not have';
  if (!metacontrollerPath()) return 'it needs the real Metacontroller in METACONTROLLER_BIN';
  const programs = ['buildah', 'containerd', 'debootstrap', 'ip', 'nft', 'runc'];
  if (!programs.every(onPath) || !existsSync('/usr/lib/cni/bridge')) return `it needs the Debian packages ${PACKAGES}`;
  if (spawnSync('unshare', ['--net', '--mount', '--pid', '--fork', 'true']).status !== 0)
    return 'this host allows no new namespaces';
  return helmPath() && corednsPath() ? undefined : 'it needs helm and coredns on PATH, or micromamba';
}

const reason = obstacle();
if (reason) {
  console.log(`Skipped the suite on a real kubelet: ${reason}`);
} else {
  installPrograms();
  programPath('kubelet');
  const images = scratch();
  buildImages(images, metacontrollerPath(), vaultPath());
  const all = readdirSync(import.meta.dirname).filter((file) => file.endsWith('.test.ts'));
  for (const file of process.argv.length > 2 ? process.argv.slice(2) : all) {
    const state = scratch();
    for (const archive of readdirSync(images)) symlinkSync(join(images, archive), join(state, archive));
    const suite = [process.execPath, '--import', 'tsx', join(import.meta.dirname, '../run.ts'), `kubelet/${file}`];
    const { status } = spawnSync(join(import.meta.dirname, 'isolate'), [state, ...suite], {
      stdio: 'inherit',
      env: { ...process.env, NODE_STATE: state, ISOLATED_SUITE: file },
    });
    if (status !== 0) process.exitCode = 1;
  }
}
