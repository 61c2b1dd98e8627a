import { chmodSync, existsSync, readdirSync, rmSync } from 'node:fs';
import type { Server } from 'node:net';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { Fault, isFault } from '../../api/fault.ts';
import { type PluginState, RETRY_PIN, SUPPLY_KEYS } from '../../api/wire/kms-calls.ts';
import { controlPath, type KeyId, socketPath, socketsFolder } from '../../api/wire/kms-node.ts';
import { log, logFault } from '../../platform/log.ts';
import { Job } from '../../platform/jobs/job.ts';
import { terminated } from '../../platform/schedule.ts';
import { makeFolder } from '../../platform/whole-file.ts';
import { PluginTokenAccess, type TokenAccessOptions } from './token-access.ts';
import type { Kek } from './kek.ts';
import { keepCopy, listKeyFiles } from './key-files.ts';
import { answering, serveCalls } from './local-server.ts';
import { OpenKeys } from './open-keys.ts';
import type { TokenCalls } from './token-calls.ts';
import { kmsService } from './service.ts';
import { isListening, listenAt } from './socket.ts';

const POLL_MS = 500;

export interface PluginOptions extends TokenAccessOptions {
  dir: string;
}

/** The login guard's advice is for a cluster that works. */
const onNode = (fault: Fault): Fault =>
  isFault(fault, 'PinRefused', 'PinFinalTry')
    ? new Fault(fault.reason, `${fault.message}; if the cluster is down, a retry needs --on-node, on this node`)
    : fault;

/** Serves a socket for each key of a node's folder that it can open. */
class Plugin {
  readonly #dir: string;
  readonly #tokenAccess: PluginTokenAccess;
  readonly #keys = new OpenKeys();
  readonly #sockets = new Map<KeyId, Server>();
  /** Why a file did not open, by its digest. */
  #failures = new Map<string, Fault>();
  /** All that is amiss, by path. */
  #faults = new Map<string, Fault>();
  /** A slow token holds up the first of these, and must not hold up a recovery. */
  readonly #tokenQueue = pLimit(1);
  readonly #socketQueue = pLimit(1);

  constructor(options: PluginOptions) {
    this.#dir = options.dir;
    this.#tokenAccess = new PluginTokenAccess(options);
  }

  step(): Promise<void> {
    return this.#tokenQueue(async () => {
      const { files } = listKeyFiles(this.#dir);
      const failures = new Map<string, Fault>();
      let calls: Promise<TokenCalls> | undefined;
      for (const file of files) {
        if (this.#keys.of(file)) continue;
        try {
          this.#keys.add(file, await (await (calls ??= this.#tokenAccess.acquire())).openKey(file.id, file.bytes));
        } catch (error) {
          failures.set(file.digest, onNode(Fault.from(error)));
        }
      }
      this.#failures = failures;
      await this.#serve();
      if (files.every((file) => this.#keys.of(file))) await this.#tokenAccess.release();
    });
  }

  async supply(keys: { digest: string; key: string }[]): Promise<PluginState> {
    for (const file of listKeyFiles(this.#dir).files) {
      const given = keys.find(({ digest }) => digest === file.digest);
      if (given && !this.#keys.of(file)) this.#keys.add(file, Buffer.from(given.key, 'base64'));
    }
    await this.#serve();
    return {
      serving: [...this.#sockets.keys()].toSorted((a, b) => a - b),
      waiting: [...this.#faults].map(([path, fault]) => ({ path, ...fault.toJSON() })),
      fault: this.#tokenAccess.ownFault?.toJSON(),
      recordFormat: 2,
      hasRecords: this.#tokenAccess.hasRecords,
    };
  }

  retryPin(serial: string, lastTry: boolean): Promise<void> {
    return this.#tokenQueue(async () => (await this.#tokenAccess.acquire()).retryPin(serial, lastTry));
  }

  async close(): Promise<void> {
    for (const server of this.#sockets.values()) server.close();
    await this.#tokenQueue(() => this.#tokenAccess.release());
  }

  /** It reads the folder afresh, since a list from before a slow login could turn a key_id back. */
  #serve(): Promise<void> {
    return this.#socketQueue(async () => {
      const { files, unreadable: faults } = listKeyFiles(this.#dir);
      for (const file of files) {
        const kek = this.#keys.of(file);
        if (!kek)
          faults.set(file.path, this.#failures.get(file.digest) ?? new Fault('LoginPending', 'it is being opened'));
        // A full disk must not keep a cluster from starting, so the key is served all the same.
        try {
          if (kek && !file.copyOf) keepCopy(this.#dir, file, kek.keyId);
        } catch (error) {
          faults.set(file.path, Fault.from(error));
        }
      }
      this.#keys.chooseWriters(files);
      for (const kek of this.#keys.writers.values()) {
        await this.#listen(kek).catch((error: unknown) => faults.set(socketPath(this.#dir, kek.id), Fault.from(error)));
      }
      for (const [path, fault] of faults) {
        const isNews = fault.reason !== 'LoginPending' && fault.message !== this.#faults.get(path)?.message;
        if (isNews) logFault(fault, 'waiting for a key', { path });
      }
      this.#faults = faults;
    });
  }

  async #listen(first: Kek): Promise<void> {
    const { id, keyId } = first;
    const path = socketPath(this.#dir, id);
    if (this.#sockets.has(id) && existsSync(path)) return;
    this.#sockets.get(id)?.close();
    this.#sockets.delete(id);
    makeFolder(socketsFolder(this.#dir));
    const service = kmsService({
      writer: () => this.#keys.writers.get(id) ?? first,
      decrypt: (wanted, ciphertext) => this.#keys.decrypt(wanted, ciphertext),
    });
    this.#sockets.set(id, await listenAt(service, path));
    log.info({ id, keyId }, 'serving a key');
  }
}

/** Runs the KMS plugin until it is told to stop. It needs no API server. */
export async function runPlugin(options: PluginOptions): Promise<void> {
  const { dir, pinFile } = options;
  const stopped = terminated();
  const run = socketsFolder(dir);
  for (const folder of [run, dirname(pinFile)]) makeFolder(folder);
  if (await isListening(controlPath(dir))) throw new Fault('Conflict', `another KMS plugin serves ${dir}; stop it`);
  chmodSync(run, 0o700);
  for (const name of readdirSync(run)) if (/^kms-\d+\.sock$/.test(name)) rmSync(join(run, name), { force: true });

  const plugin = new Plugin(options);
  const serveControl = (): Promise<Server> =>
    serveCalls(controlPath(dir), [
      answering(SUPPLY_KEYS, ({ keys }) => plugin.supply(keys)),
      answering(RETRY_PIN, async ({ serial, lastTry }) => (await plugin.retryPin(serial, lastTry), {})),
    ]);
  let control = await serveControl();
  const loop = new Job('opening keys', POLL_MS, async () => {
    await plugin.step();
    if (existsSync(controlPath(dir))) return;
    control.close();
    makeFolder(run);
    control = await serveControl();
  });
  log.info({ dir }, 'the KMS plugin is running');

  await stopped;
  await loop.stop();
  await plugin.close();
  control.close();
}
