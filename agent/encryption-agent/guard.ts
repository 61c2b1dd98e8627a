import { Fault } from '../../api/fault.ts';
import type { Loaded } from '../../api/wire/encryption.ts';
import type { ConfigFile } from '../../api/wire/encryption-file.ts';
import { encrypts, holds, labelOf, sameKey, sealedIdsIn } from '../../api/wire/encryption-rules.ts';

export interface NodeView {
  current: ConfigFile | undefined;
  /** Nothing, if the API server does not answer. */
  server: Loaded | undefined;
  /** The ids of the keys that the plugin serves. */
  open: number[];
}

/**
 * Whether `next` was computed from what this node has. If not, it is out of date or the node is, and the hooks will
 * make a file for both once they have read the node's report.
 */
export function follows({ hash, lineage }: ConfigFile, { current, server }: NodeView): boolean {
  if (!lineage) return false;
  if (current) return lineage.parents.includes(current.hash);
  return server?.hash ? [hash, ...lineage.parents].includes(server.hash) : !server?.encrypts;
}

function dangerOf(next: ConfigFile, current: ConfigFile): string | undefined {
  const proof = new Map(next.lineage?.migrated);
  for (const [resource, rule] of current.rules) {
    const migrated = current.lineage !== undefined && proof.get(resource) === rule.epoch;
    const dropped = rule.keys.filter((key) => encrypts(key) && !holds(next.rules.get(resource), key));
    const needed = dropped.find((key) => !migrated || sameKey(key, rule.writer));
    if (needed) return `it drops key ${labelOf(needed)}, which stored ${resource} may need`;
  }
  // A file that joins several takes its writers from one of them.
  if (next.lineage?.parents.length !== 1) return undefined;
  const early = [...next.rules].find(([resource, { writer }]) => writer && !holds(current.rules.get(resource), writer));
  return early && `it writes ${early[0]} with key ${labelOf(early[1].writer)} before every server reads that key`;
}

/** The last check before a file that follows this node's own is put in place. It trusts no reasoning of the hooks. */
export function refusalOf(next: ConfigFile, { current, open }: NodeView): Fault | undefined {
  const refuses = `its agent refuses revision ${next.lineage?.revision}`;
  const danger = current && dangerOf(next, current);
  if (danger)
    return new Fault('ConfigurationRefused', `${refuses}: ${danger}; delete the configuration Secret to get a new one`);
  const closed = sealedIdsIn(next.rules).find((id) => !open.includes(id));
  if (closed === undefined) return undefined;
  return new Fault('KmsKeyNotOpen', `${refuses}: key ${closed} is not open; start the KMS plugin, with a token`);
}
