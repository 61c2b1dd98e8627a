import { Fault } from '../../api/fault.ts';
import { Secret } from '../../api/kube/object.ts';
import { SECRETS } from '../../api/kube/resource.ts';
import {
  CONFIG_SECRET,
  entryName,
  entryOf,
  type NodeReport,
  STATE_SECRET,
  stateIn,
} from '../../api/wire/encryption.ts';
import { hashOf } from '../../api/wire/encryption-file.ts';
import { PluginAbilities, SUPPLY_KEYS } from '../../api/wire/kms-calls.ts';
import { controlPath, socketPath } from '../../api/wire/kms-node.ts';
import { Kube } from '../../platform/kube/client.ts';
import { Watch } from '../../platform/kube/watch.ts';
import { log } from '../../platform/log.ts';
import { Job } from '../../platform/jobs/job.ts';
import { terminated } from '../../platform/schedule.ts';
import { isIntactCopy, listKeyFiles } from '../kms-plugin/key-files.ts';
import { ask } from '../kms-plugin/local-calls.ts';
import { isListening } from '../kms-plugin/socket.ts';
import { askServer } from './api-server.ts';
import { folderAt } from './folder.ts';
import { tend } from './node.ts';

/** An API server's metrics are megabytes, so it is asked often only for a while after something has changed. */
const [EAGER_MS, IDLE_MS, EAGER_FOR_MS] = [2000, 20_000, 150_000];

export interface EncryptionAgentOptions {
  dir: string;
  namespace: string;
  node: string;
}

/** Adds what the plugin's next start depends on. A plugin that does not answer shows in `open`. */
async function withPluginFacts(dir: string, report: NodeReport): Promise<NodeReport> {
  const state = await ask(controlPath(dir), SUPPLY_KEYS, { keys: [] }, EAGER_MS).catch(() => undefined);
  const copies = listKeyFiles(dir).files.filter(isIntactCopy);
  const keys = report.keys.map((key) => (copies.some(({ id }) => id === key.id) ? key : { ...key, uncopied: true }));
  return { ...report, keys, pluginFault: state?.fault, plugin: state && PluginAbilities.parse(state) };
}

function awaitsSomething({ file, keys, server, fault, pluginFault }: NodeReport): boolean {
  const hash = file === undefined ? undefined : hashOf(Buffer.from(file, 'base64'));
  return (fault ?? pluginFault) !== undefined || server?.hash !== hash || keys.at(-1)?.open === false;
}

/** Keeps one control-plane node's folder up to date, and reports what its API server has loaded. */
export async function runEncryptionAgent({ dir, namespace, node }: EncryptionAgentOptions): Promise<void> {
  const [kube, folder] = [new Kube(), folderAt(dir)];
  const own = entryName('node', node);
  let [told, changedAt, dueAt] = ['', 0, 0];

  async function look(): Promise<NodeReport> {
    const server = await askServer(await kube.access(), dir);
    // Read live, because a watch that began before a restore of etcd can stay silent for long.
    const config = await kube.get(SECRETS, { namespace, name: CONFIG_SECRET }, Secret);
    try {
      const ids = folder.keyIds();
      const served = await Promise.all(ids.map((id) => isListening(socketPath(dir, id))));
      const report = tend(folder, { given: config?.data ?? {}, server, open: ids.filter((_id, at) => served[at]) });
      return await withPluginFacts(dir, report);
    } catch (error) {
      if (error instanceof Fault)
        return { keys: [], fault: { reason: 'ConfigurationRefused', message: error.message } };
      throw error;
    }
  }

  const loop = new Job('tending the node', EAGER_MS, async () => {
    if (Date.now() < dueAt) return;
    const due = (dueAt = Date.now());
    const found = await look();
    const at = { namespace, name: STATE_SECRET };
    const state = await kube.get(SECRETS, at, Secret);
    const last = stateIn(state?.data ?? {}).reports.get(node);
    const report = { ...found, lastServerId: found.server ? undefined : (last?.server?.id ?? last?.lastServerId) };
    if (entryOf(report) !== told) {
      [told, changedAt] = [entryOf(report), Date.now()];
      log.info({ keys: report.keys.map(({ id }) => id), ...report.fault }, 'the node has changed');
    }
    if (state && state.data[own] !== told) await kube.patch(SECRETS, at, { data: { [own]: told } });
    const eager = awaitsSomething(report) && Date.now() < changedAt + EAGER_FOR_MS;
    if (!eager && dueAt === due) dueAt = Date.now() + IDLE_MS;
  });

  const watches = [CONFIG_SECRET, STATE_SECRET].map(
    (name) =>
      new Watch(kube, {
        resource: SECRETS,
        schema: Secret,
        namespace,
        fieldSelector: `metadata.name=${name}`,
        onChange(secret) {
          if (name === STATE_SECRET && secret?.data[own] === told) return;
          dueAt = 0;
          loop.trigger();
        },
      }),
  );
  await terminated();
  for (const watch of watches) watch.stop();
  await loop.stop();
}
