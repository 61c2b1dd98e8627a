// A relay in front of each agent, whose address replaces the Pod's. A partition holds bytes back and delivers them
// when it ends, as TCP does. It needs no firewall, and so no root.
import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import * as z from 'zod';
import { pathOf, PODS } from '../../api/kube/resource.ts';
import { AGENT_METRICS_PORT, AGENT_PORT } from '../../api/names.ts';
import { newPodIp } from '../../dev/ports.ts';

const hex = (port) => port.toString(16).toUpperCase().padStart(4, '0');

/** A process or a descriptor may go at any moment. */
export function unlessGone(work) {
  try {
    return work();
  } catch (error) {
    if (!['ENOENT', 'ESRCH', 'EACCES'].includes(error.code)) throw error;
    return undefined;
  }
}

export class Network {
  #stack;
  #names;
  #servers = [];
  #connections = new Set();
  /** Each is a pair of process names. */
  #cuts = new Set();

  /** `names` are the processes that call agents. */
  constructor(stack, names) {
    [this.#stack, this.#names] = [stack, names];
  }

  async start() {
    for (const { metadata, spec, status } of await this.#stack.list(PODS, 'hsm-secrets')) {
      if (metadata.deletionTimestamp || !status.podIP) continue;
      const [ip, to] = [newPodIp(), this.#names.find((name) => name.endsWith(`.${spec.nodeName}`))];
      for (const port of [AGENT_PORT, AGENT_METRICS_PORT]) {
        const server = createServer({ noDelay: true }, (near) => this.#relay(near, { host: status.podIP, port }, to));
        this.#servers.push(server);
        await once(server.listen(port, ip), 'listening');
      }
      const patch = { status: { podIP: ip, podIPs: [{ ip }] } };
      await this.#stack.kube.request('MERGE', `${pathOf(PODS, metadata)}/status`, z.unknown(), patch);
    }
  }

  stop() {
    for (const server of this.#servers) server.close();
    for (const { sockets } of this.#connections) for (const socket of sockets) socket.destroy();
  }

  /** Cuts one process off from others, and gives the function that joins them again. */
  cut(name, others) {
    const pairs = others.map((other) => [name, other]);
    for (const pair of pairs) this.#cuts.add(pair);
    return () => {
      for (const pair of pairs) this.#cuts.delete(pair);
      for (const { flush } of this.#connections) flush();
    };
  }

  #relay(near, address, to) {
    const [from, far, held] = [this.#callerOf(near), connect({ ...address, noDelay: true }), []];
    const flush = () => {
      if ([...this.#cuts].some((pair) => from !== to && pair.includes(from) && pair.includes(to))) return;
      for (const deliver of held.splice(0)) deliver();
      if (near.destroyed && far.destroyed) this.#connections.delete(connection);
    };
    const connection = { sockets: [near, far], flush };
    this.#connections.add(connection);
    const pass = (deliver) => (held.push(deliver), flush());
    for (const [source, sink] of [connection.sockets, [far, near]]) {
      source.on('data', (bytes) => pass(() => sink.write(bytes)));
      source.on('error', () => undefined).on('close', () => pass(() => sink.destroySoon()));
    }
  }

  /** Every caller has the same address, so it is known by who has the other end of the socket open. */
  #callerOf({ remotePort, localPort }) {
    const row = new RegExp(
      `^ *\\d+: \\w+:${hex(remotePort ?? 0)} \\w+:${hex(localPort ?? 0)} 01(?: +\\S+){5} +(\\d+)`,
      'm',
    );
    const socket = `socket:[${row.exec(readFileSync('/proc/net/tcp', 'utf8'))?.[1]}]`;
    return this.#names.find((name) => {
      const folder = `/proc/${this.#stack.processes.pidOf(name)}/fd`;
      return unlessGone(() => readdirSync(folder))?.some(
        (fd) => unlessGone(() => readlinkSync(`${folder}/${fd}`)) === socket,
      );
    });
  }
}
