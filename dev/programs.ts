import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { TRIPLET } from '../agent/discovery/modules.ts';
import { Fault } from '../api/fault.ts';

const KUBERNETES_VERSION = '1.34.3';
const VAULT_VERSION = '1.21.4';
const CONDA_PACKAGES = [`kubernetes-server=${KUBERNETES_VERSION}`, `kubernetes-client=${KUBERNETES_VERSION}`, 'etcd'];
const CONTROL_PLANE = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'] as const;
export type Program = (typeof CONTROL_PLANE)[number] | 'kubelet' | 'kube-proxy';

export const cacheFolder = (): string =>
  join(process.env['XDG_CACHE_HOME'] || join(homedir(), '.cache'), 'hsm-secrets');

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function onPath(name: string): string | undefined {
  const folders = (process.env['PATH'] ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

/** Only errors are shown: on its stdout, conda tells the user to activate a folder that is about to be renamed. */
function succeeds(command: string, args: string[], cwd?: string): boolean {
  return spawnSync(command, args, { cwd, stdio: ['ignore', 'ignore', 2] }).status === 0;
}

/** Fills a cache folder once. It gets its name only when it is complete, so an interrupted install is started again. */
function cached(name: string, fill: (staging: string) => string | undefined): string | undefined {
  const folder = join(cacheFolder(), name);
  if (existsSync(folder)) return folder;
  mkdirSync(dirname(folder), { recursive: true });
  const staging = mkdtempSync(`${folder}.partial-`);
  try {
    const filled = fill(staging);
    if (filled && !existsSync(folder)) renameSync(filled, folder);
    return filled && folder;
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

/** Installs conda-forge packages whose programs need no fixed prefix, and gives their `bin` folder. */
export function fromConda(name: string, packages: string[]): string | undefined {
  const folder = cached(name, (staging) => {
    const conda = ['micromamba', 'mamba', 'conda'].find(onPath);
    if (!conda) return undefined;
    console.error(`Installing ${packages.join(', ')} from conda-forge...`);
    const prefix = join(staging, 'prefix');
    const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
    return succeeds(conda, [...args, ...packages]) ? prefix : undefined;
  });
  return folder && join(folder, 'bin');
}

/** Unpacks Debian packages without installing them, so it needs no root. It gives the root of their files. */
export function fromDebian(name: string, packages: string[]): string | undefined {
  return cached(name, (staging) => {
    if (!onPath('apt-get') || !onPath('dpkg-deb')) return undefined;
    console.error(`Fetching ${packages.join(', ')} from Debian...`);
    // The system's package lists may be missing or old, and only root can renew them.
    mkdirSync(join(staging, 'lists/partial'), { recursive: true });
    const settings = [`Dir::State::Lists=${staging}/lists`, `Dir::Cache=${staging}`, 'APT::Sandbox::User=root'];
    const own = settings.flatMap((setting) => ['-o', setting]);
    if (!succeeds('apt-get', [...own, '-q', 'update'])) return undefined;
    if (!succeeds('apt-get', [...own, '-q', 'download', ...packages], staging)) return undefined;
    const archives = readdirSync(staging).filter((file) => file.endsWith('.deb'));
    return archives.every((file) => succeeds('dpkg-deb', ['-x', file, 'root'], staging))
      ? join(staging, 'root')
      : undefined;
  });
}

/** SoftHSM's PKCS#11 module: the one that SOFTHSM2_MODULE names, the system's, or Debian's in the cache. */
export function softHsmModule(): string {
  const under = (root: string): string | undefined =>
    [`usr/lib/${TRIPLET}/softhsm`, 'usr/lib/softhsm', 'usr/lib64/pkcs11', 'usr/lib/pkcs11', 'usr/local/lib/softhsm']
      .map((folder) => join(root, folder, 'libsofthsm2.so'))
      .find((path) => existsSync(path));
  const module = process.env['SOFTHSM2_MODULE'] || (under('/') ?? under(fromDebian('softhsm', ['libsofthsm2']) ?? '/'));
  if (module) return module;
  throw new Fault(
    'InvalidInput',
    'SoftHSM is missing; install the package softhsm2, or name libsofthsm2.so in SOFTHSM2_MODULE',
  );
}

export function programPath(name: Program): string {
  const path = condaProgram(name, `kubernetes-${KUBERNETES_VERSION}`, CONDA_PACKAGES);
  if (path) return path;
  const missing = CONTROL_PLANE.filter((program) => !onPath(program)).join(', ');
  throw new Fault(
    'InvalidInput',
    `the local stack needs ${missing} (Kubernetes 1.30 or later); put them on PATH, ` +
      `or install micromamba, which is then used to get ${CONDA_PACKAGES.join(' ')} from conda-forge`,
  );
}

/** A program on PATH, or else from these conda-forge packages, or nothing. */
export function condaProgram(name: string, folder = name, packages = [name]): string | undefined {
  const bin = onPath(name) ? undefined : fromConda(folder, packages);
  return bin ? join(bin, name) : onPath(name);
}

/** A Vault or OpenBao server: the one that VAULT_BIN names, or Vault from PATH or conda-forge. */
export function vaultPath(): string {
  const path = process.env['VAULT_BIN'] || condaProgram('vault', `vault-${VAULT_VERSION}`, [`vault=${VAULT_VERSION}`]);
  if (path && isExecutable(path)) return path;
  throw new Fault('InvalidInput', 'no Vault or OpenBao was found; name one in VAULT_BIN, or install micromamba');
}

/** The real Metacontroller, if there is one. */
export function metacontrollerPath(): string | undefined {
  const named = process.env['METACONTROLLER_BIN'];
  if (named && !isExecutable(named))
    throw new Fault('InvalidInput', `METACONTROLLER_BIN names ${named}, which is not a program`);
  return named || onPath('metacontroller');
}

export function installPrograms(): void {
  softHsmModule();
  for (const name of CONTROL_PLANE) programPath(name);
}
