// The two Secrets through which the hooks and the control-plane agents talk.
import { join } from 'node:path';
import * as z from 'zod';
import { attempt, Fault, FaultData, parseJson } from '../fault.ts';
import { Timestamp } from '../kinds/kind.ts';
import { GROUP } from '../names.ts';
import { PluginAbilities } from './kms-calls.ts';
import { keyIdOf, KeyId } from './kms-node.ts';

/** Written by the hooks: `config.yaml`, and `<id>.age` for each key that the plugin has to open. */
export const CONFIG_SECRET = 'hsm-secrets-encryption-config';
export const CONFIG_KEY = 'config.yaml';
/** A report from each agent, and what has been migrated. It has no owner, and is the list of members. */
export const STATE_SECRET = 'hsm-secrets-encryption-state';
export const ENCRYPTION_AGENT = 'hsm-secrets-encryption-agent';
/** On the state Secret and the key Secrets. */
export const ENCRYPTION_LABEL = `${GROUP}/encryption`;
/** Keys that no configuration names are kept for this many rotations, for etcd's backups. */
export const KEPT_KEYS = 10;

export const SERVER_LEASES = {
  namespace: 'kube-system',
  labelSelector: 'apiserver.kubernetes.io/identity=kube-apiserver',
};

/** The current configuration with every kept key. */
export const restorePath = (dir: string): string => join(dir, 'restore.yaml');
/** The address of the node's own API server, where it is not the usual one. */
export const serverUrlPath = (dir: string): string => join(dir, 'apiserver-url');

export const sealedName = (id: KeyId): string => `${id}.age`;
export const sealedIn = (data: Record<string, string>): Map<KeyId, string> =>
  new Map(Object.entries(data).flatMap(([name, sealed]) => [keyIdOf(name) ?? []].flat().map((id) => [id, sealed])));

/** What an API server says of itself. */
export const Loaded = z.object({
  /** Whether it is new enough to report a hash. */
  provable: z.boolean(),
  /** Whether it has read or written anything encrypted. */
  encrypts: z.boolean(),
  /** The hash of its Lease's name, and of the file that it runs. Both are absent if it has no file. */
  id: z.string().optional(),
  hash: z.string().optional(),
  /** Whether its last attempt to load a file failed. */
  reloadFailed: z.boolean(),
});
export type Loaded = z.infer<typeof Loaded>;

/** It holds the node's whole file, so that no key is known to etcd alone and none to the node alone. */
export const NodeReport = z.object({
  file: z.base64().optional(),
  /** `uncopied` says that the plugin has no intact copy of the file to fall back on. */
  keys: z.array(z.object({ id: KeyId, sealed: z.base64(), open: z.boolean(), uncopied: z.boolean().optional() })),
  /** Why the KMS plugin could not log in to a token at its next start. */
  pluginFault: FaultData.optional(),
  /** Absent while no plugin answers. */
  plugin: PluginAbilities.optional(),
  server: Loaded.optional(),
  /** Who the server was, while it does not answer. */
  lastServerId: z.string().optional(),
  /** Why the server cannot be asked, or the folder read or written, or why the file was not replaced. */
  fault: FaultData.optional(),
});
export type NodeReport = z.infer<typeof NodeReport>;

const Attempt = z.object({ epoch: z.string(), nodes: z.array(z.string()), rewritten: z.int() });

export const Migrating = Attempt.extend({
  cursor: z.string(),
  remaining: z.int().optional(),
  fault: FaultData.optional(),
});
export type Migrating = z.infer<typeof Migrating>;

/** It lies in the etcd that it describes, so a restore turns both back together. */
export const Migrated = Attempt.extend({
  key: KeyId,
  at: Timestamp,
  served: z.boolean(),
  /** It is not served by kube-apiserver because another server has its group. */
  aggregated: z.boolean().optional(),
});
export type Migrated = z.infer<typeof Migrated>;

export interface State {
  /** By node. */
  reports: Map<string, NodeReport>;
  /** By resource. */
  migrating: Map<string, Migrating>;
  migrated: Map<string, Migrated>;
}

type Entry = 'node' | 'migrating' | 'migrated';
export const entryName = (entry: Entry, name: string): string => `${entry}.v1.${name}`;
export const entryOf = (value: NodeReport | Migrating | Migrated): string =>
  Buffer.from(JSON.stringify(value)).toString('base64');

/** A report that cannot be read is a silent node, and any other entry is as good as absent. */
export function stateIn(data: Record<string, string>): State {
  function read<T>(entry: Entry, schema: z.ZodType<T>, unreadable: T[] = []): Map<string, T> {
    const prefix = entryName(entry, '');
    const valuesOf = (encoded: string): T[] => {
      const value = attempt(() => parseJson(schema, Buffer.from(encoded, 'base64').toString(), 'an entry'));
      return value instanceof Fault ? unreadable : [value];
    };
    return new Map(
      Object.entries(data)
        .filter(([name]) => name.startsWith(prefix))
        .flatMap(([name, encoded]) => valuesOf(encoded).map((value) => [name.slice(prefix.length), value])),
    );
  }
  const fault = { reason: 'AgentSilent', message: 'its report cannot be read; see the log of its agent' } as const;
  return {
    reports: read('node', NodeReport, [{ keys: [], fault }]),
    migrating: read('migrating', Migrating),
    migrated: read('migrated', Migrated),
  };
}
