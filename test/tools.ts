import { join } from 'node:path';
import { condaProgram, fromDebian, onPath } from '../dev/programs.ts';

// Each gives a program's path, installing it if need be, or nothing where it cannot be had.

function debianProgram(name, packageName) {
  const root = onPath(name) ? undefined : fromDebian(packageName, [packageName]);
  return root ? join(root, 'usr/bin', name) : onPath(name);
}

export const helmPath = () => condaProgram('helm', 'helm', ['kubernetes-helm']);
export const corednsPath = () => condaProgram('coredns');
export const luaPath = () => debianProgram('lua5.1', 'lua5.1');
export const prometheusPath = () => debianProgram('prometheus', 'prometheus');
export const promtoolPath = () => debianProgram('promtool', 'prometheus');
export const sopsPath = () => condaProgram('sops', 'sops', ['go-sops']);
