import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { kubeconfigPath } from '../../dev/layout.ts';
import { programPath } from '../../dev/programs.ts';
import { DEV_PIN, initialiseToken, softHsmIn } from '../../dev/softhsm.ts';
import { packagePath } from '../../platform/package.ts';
import { Cluster, encoded, hsmDevice, manifest } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { startNode } from './node.ts';

export const dir = process.env.NODE_STATE;
export const cluster = new Cluster();
const TOKEN = join(dir, 'token');

/** A user's own kustomization: a shipped folder, and their images. */
export function overlay(name, ...more) {
  const folder = join(dir, `overlay-${name}`);
  mkdirSync(folder, { recursive: true });
  const images = [
    { name: 'hsm-secrets', newName: 'localhost/hsm-secrets', newTag: 'test' },
    {
      name: /image: (.*metacontroller):/.exec(readFileSync(packagePath('config/install.yaml'), 'utf8'))[1],
      newName: 'localhost/tools',
      newTag: 'test',
    },
  ];
  for (const file of more) writeFileSync(join(folder, file), readFileSync(packagePath('config/samples', file)));
  writeFileSync(
    join(folder, 'kustomization.yaml'),
    JSON.stringify({ resources: [relative(folder, packagePath('config', name)), ...more], images }),
  );
  return folder;
}

export async function applyDevice(namespace) {
  const agent = {
    image: 'localhost/vendor:test',
    env: { SOFTHSM2_CONF: join(TOKEN, 'softhsm2.conf') },
    mounts: [{ mountPath: TOKEN, hostPath: TOKEN }],
  };
  await cluster.kube.create(SECRETS, manifest(SECRETS, `${namespace}/hsm-pin`, { data: encoded({ pin: DEV_PIN }) }));
  await cluster.apply(hsmDevice(`${namespace}/soft`, { libraryPath: '/usr/lib/softhsm/libsofthsm2.so' }, { agent }));
  return cluster.reaches(`${namespace}/soft`, 'Serving', HSM_DEVICES);
}

let processes;

/** Ends a process of the node, which then starts again. */
export async function restart(name) {
  const pid = processes.pidOf(name);
  process.kill(pid, 'SIGTERM');
  await eventually(() => ![pid, undefined].includes(processes.pidOf(name)));
}

/** Gives a suite the node, and a token on it. */
export function onNode(test) {
  test.before(async () => {
    processes = await startNode(dir);
    cluster.patienceMs = 120_000;
    cluster.connect(dir, {
      KUBECONFIG: kubeconfigPath(dir),
      HSM_SERVER: '',
      PATH: `${dirname(programPath('kubectl'))}:${process.env.PATH}`,
    });
    await initialiseToken(softHsmIn(TOKEN), 'test');
  });

  test.after(async () => {
    cluster.disconnect();
    if (processes) processes.closed = true;
    await processes?.stopAll();
  });
}
