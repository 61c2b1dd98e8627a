// What `kubectl hsm encryption setup` has a person do on each control-plane node.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { HSM_DEVICES } from '../api/kube/resource.ts';
import { DEFAULT_PIN_FILE, RECORDS_DIR } from '../api/names.ts';
import { serverUrlPath } from '../api/wire/encryption.ts';
import { bodyOf } from '../api/wire/encryption-providers.ts';
import { configPath, keysFolder } from '../api/wire/kms-node.ts';
import { Kube } from '../platform/kube/client.ts';
import { Job } from '../platform/jobs/job.ts';
import { namesIn } from '../platform/whole-file.ts';
import { commandPath, DEV_DEVICE, encryptionFolder, hostPath, kubeconfigPath, portsOf } from './layout.ts';
import { pluginName, type Processes } from './processes.ts';
import { softHsmModule } from './programs.ts';

/**
 * Every node's configuration names the same sockets, and there are no mounts here. So an API server and its plugin
 * work inside their node's folder, and reach it by this path.
 */
export const SERVER_DIR = '/proc/self/cwd';

/** Gives a node its folder, with a configuration that encrypts nothing if it has none, and gives the server's flags. */
export function prepareNode(dir: string, node: string, server: string): Record<string, string | boolean> {
  const folder = encryptionFolder(dir, node);
  mkdirSync(keysFolder(folder), { recursive: true });
  writeFileSync(serverUrlPath(folder), `${server}\n`);
  const plain = { writer: undefined, keys: [], epoch: '', leaving: false };
  if (!existsSync(configPath(folder))) writeFileSync(configPath(folder), bodyOf(new Map([['secrets', plain]])));
  return { 'encryption-provider-config': configPath(folder), 'encryption-provider-config-automatic-reload': true };
}

/** Runs a node's KMS plugin from when it has its first key. Like a static Pod, that needs no API server. */
export function runPlugins(dir: string, nodes: string[], processes: Processes): Job {
  const started = new Set<string>();
  const hasKeys = (node: string): boolean => namesIn(keysFolder(encryptionFolder(dir, node))).length > 0;
  const pinFileOf = (node: string): string => hostPath(dir, node, DEFAULT_PIN_FILE);

  return new Job('running the KMS plugins', 500, async () => {
    for (const node of nodes.filter((each) => !started.has(each) && hasKeys(each))) {
      started.add(node);
      const flags = [`--dir=${SERVER_DIR}`, `--module=${softHsmModule()}`, `--pin-file=${pinFileOf(node)}`];
      const records = hostPath(dir, node, RECORDS_DIR);
      mkdirSync(records, { recursive: true });
      processes.start(pluginName(node), {
        command: process.execPath,
        args: [commandPath('hsm-secrets'), 'kms-plugin', ...flags, `--records=${records}`],
        cwd: encryptionFolder(dir, node),
        env: { ...process.env, SOFTHSM2_CONF: portsOf(dir, node) },
      });
    }
    for (const path of [...started].map(pinFileOf).filter((each) => !existsSync(each))) {
      // The node's agent then fills in the PIN, and keeps it through rotations.
      const kube = new Kube({ kubeconfig: kubeconfigPath(dir), fieldManager: 'hsm-secrets-dev' });
      await kube.patch(HSM_DEVICES, DEV_DEVICE, { spec: { pkcs11: { nodePinFile: DEFAULT_PIN_FILE } } });
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, '', { flag: 'a' });
    }
  });
}
