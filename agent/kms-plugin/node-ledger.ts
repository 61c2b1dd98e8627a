import { existsSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import * as z from 'zod';
import { isFault, parseJson } from '../../api/fault.ts';
import { readWhole, writeWhole } from '../../platform/whole-file.ts';
import { type Ledger, Logins, withAttempt } from '../pin/ledger.ts';
import { ledgerKeysIn, loginsPath } from './token-folder.ts';

/** What the node's files call their node, whose name the plugin does not know. No node's name has a space. */
export const THIS_NODE = 'this node';

const Stored = z.object({
  /** It is a copy of the cluster's. Otherwise it has news for the cluster. */
  shared: z.boolean(),
  logins: Logins,
});
type Stored = z.infer<typeof Stored>;

function read(pinFile: string, key: string): Stored {
  const path = loginsPath(pinFile, key);
  const bytes = readWhole(path, 1024 * 1024);
  if (!bytes) return { shared: true, logins: { attempts: [] } };
  return parseJson(Stored, bytes.toString(), `${path} is damaged; check the PIN, then delete that file`);
}

function write(pinFile: string, key: string, stored: Stored): void {
  if (!isDeepStrictEqual(stored, read(pinFile, key))) writeWhole(loginsPath(pinFile, key), JSON.stringify(stored));
}

/** The plugin's ledger. An attempt is on the disk before it is made, so a crash loop costs one try. */
export function nodeLedger(pinFile: string): Ledger {
  const queue = pLimit(1);
  const peek = (key: string): Logins => read(pinFile, key).logins;
  return {
    peek,
    update: (key, change) => queue(async () => write(pinFile, key, { shared: false, logins: await change(peek(key)) })),
  };
}

const renamed = (logins: Logins, from: string, to: string): Logins => ({
  ...logins,
  attempts: logins.attempts.map((attempt) =>
    attempt.place.startsWith(`${from}|`) ? { ...attempt, place: to + attempt.place.slice(from.length) } : attempt,
  ),
});

export interface JointOptions {
  cluster: Ledger;
  pinFile: string;
  node: string;
  /** Whether the plugin is waiting for a key, and so the API server may be waiting for this very login. */
  isUrgent: () => boolean;
}

/** The agent's ledger on a node with a plugin: the cluster's and the node's as one, so that their tries count together. */
export class JointLedger implements Ledger {
  readonly #options: JointOptions;
  readonly #queue = pLimit(1);

  constructor(options: JointOptions) {
    this.#options = options;
  }

  peek(key: string): Logins {
    return this.#joined(key, this.#options.cluster.peek(key));
  }

  update(key: string, change: (logins: Logins) => Promise<Logins>): Promise<void> {
    const { cluster, isUrgent } = this.#options;
    return this.#queue(async () => {
      let next = cluster.peek(key);
      try {
        await cluster.update(key, async (logins) => (next = await change(this.#joined(key, logins))));
      } catch (error) {
        if (!isFault(error, 'KubernetesFailed') || !isUrgent()) throw error;
        return this.#store(key, await change(this.peek(key)), false);
      }
      this.#store(key, next, true);
    });
  }

  /** Tells the cluster what the plugin did, and the plugin what other nodes did: any token may be here at a cold start. */
  async share(): Promise<void> {
    const { cluster, pinFile } = this.#options;
    const keys = new Set([...ledgerKeysIn(pinFile), ...(cluster.keys?.() ?? [])]);
    // One damaged file holds up no other token.
    const outcomes = await Promise.allSettled([...keys].map(async (key) => this.#share(key)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  }

  #share(key: string): Promise<void> {
    const { pinFile } = this.#options;
    if (!read(pinFile, key).shared) return this.update(key, (logins) => Promise.resolve(logins));
    return this.#queue(() => {
      if (read(pinFile, key).shared) this.#store(key, this.peek(key), true);
    });
  }

  #joined(key: string, inCluster: Logins): Logins {
    const { pinFile, node } = this.#options;
    const { shared, logins } = read(pinFile, key);
    // A cluster that has lost its ledger must not make the token a stranger, which is offered only one PIN.
    const accepted = shared ? (inCluster.accepted ?? logins.accepted) : (logins.accepted ?? inCluster.accepted);
    const joined = { ...inCluster, ...(accepted && { accepted }) };
    if (shared) return joined;
    const own = renamed(logins, THIS_NODE, node).attempts.filter(({ place }) => place.startsWith(`${node}|`));
    return own.reduce(withAttempt, joined);
  }

  /** The ledger holds digests of PINs, so a node that was not given the PIN gets none of it. */
  #store(key: string, logins: Logins, shared: boolean): void {
    const { pinFile, node } = this.#options;
    if (!shared || existsSync(pinFile) || existsSync(loginsPath(pinFile, key)))
      write(pinFile, key, { shared, logins: renamed(logins, node, THIS_NODE) });
  }
}
