import { once } from 'node:events';
import { mkdirSync, openSync, rmSync, statSync } from 'node:fs';
import { connect, createServer, type Server } from 'node:net';
import { codeOf } from '../../api/fault.ts';

const failureOf = (event: Promise<unknown>): Promise<string | undefined> => event.then(() => undefined, codeOf);

function identityOf(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.ctimeNs}`;
}

/**
 * Keeps two HSMDevices on one node off the same USB device. A claim is a socket in a folder on the host, so it ends
 * with the process that holds it.
 */
export class Claims {
  readonly #folder: string;
  readonly #held = new Map<string, { server: Server; file: string | undefined }>();

  constructor(folder: string) {
    mkdirSync(folder, { recursive: true });
    // A socket's path is limited to 107 bytes.
    this.#folder = `/proc/self/fd/${openSync(folder, 'r')}`;
  }

  has(node: string): boolean {
    return this.#held.has(node);
  }

  async take(node: string): Promise<boolean> {
    const path = `${this.#folder}/${node.replaceAll('/', '-').slice(1)}`;
    // Two agents can both find a dead one's socket, and the slower then removes the faster's new one.
    if (this.#held.has(node) && this.#held.get(node)?.file === identityOf(path)) return true;
    this.keepOnly([...this.#held.keys()].filter((held) => held !== node));
    const probe = connect(path);
    const failure = await failureOf(once(probe, 'connect'));
    probe.destroy();
    if (failure === undefined) return false;
    if (failure === 'ECONNREFUSED') rmSync(path, { force: true });
    const server = createServer((socket) => socket.destroy()).unref();
    if (await failureOf(once(server.listen(path), 'listening'))) return false;
    this.#held.set(node, { server, file: identityOf(path) });
    return true;
  }

  keepOnly(nodes: string[]): void {
    for (const [node, { server }] of this.#held) {
      if (nodes.includes(node)) continue;
      server.close();
      this.#held.delete(node);
    }
  }
}
