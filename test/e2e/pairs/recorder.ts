// A proxy between a stack's engine and its hooks, which keeps the last request and answer for each object.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { COMPOSITE_CONTROLLERS, DECORATOR_CONTROLLERS } from '../../../api/kube/resource.ts';
import { exchange } from '../../../platform/http/client.ts';
import { Job } from '../../../platform/jobs/job.ts';
import { eventually } from '../../suite.ts';

export class Recorder {
  /** By `HOOK/STEP NAMESPACE/NAME`. */
  pairs = new Map();
  /** The names of the hooks that the install registers. */
  hooks = new Set();
  #redirecting;

  async start(stack) {
    this.server = createServer((request, response) => {
      this.#forward(stack.info.hooks, request, response).catch(() => response.destroy());
    }).listen(0, '127.0.0.1');
    await once(this.server, 'listening');

    this.#redirecting = new Job('redirecting', 500, () => this.#redirect(stack));
    await eventually(() => this.hooks.size > 0);
  }

  /** A kind's controller comes with its first object, and an engine reads a controller's URLs when it starts. */
  async #redirect(stack) {
    const { port } = this.server.address();
    const names = [];
    let release;
    try {
      for (const resource of [COMPOSITE_CONTROLLERS, DECORATOR_CONTROLLERS])
        for (const { metadata, spec } of await stack.list(resource)) {
          if (spec.hooks.sync.webhook.url.includes(`:${port}/`)) continue;
          if (!release) await eventually(() => stack.processes.pidOf('engine'));
          release ??= stack.kill('engine');
          for (const { webhook } of Object.values(spec.hooks)) {
            const url = Object.assign(new URL(webhook.url), { port });
            names.push(url.pathname.split('/')[2]);
            webhook.url = url.href;
          }
          await stack.patch(resource, `/${metadata.name}`, { spec: { hooks: spec.hooks } });
        }
    } finally {
      release?.();
    }
    for (const name of names) this.hooks.add(name);
  }

  async stop() {
    await this.#redirecting?.stop();
    this.server?.close();
    this.server?.closeAllConnections();
  }

  async #forward(address, incoming, response) {
    const body = await text(incoming);
    const request = JSON.parse(body);
    const { namespace = '', name } = (request.parent ?? request.object).metadata;
    const url = new URL(incoming.url, `http://${address}`);
    const pair = { request };
    this.pairs.set(`${url.pathname.replace('/hooks/', '')} ${namespace}/${name}`, pair);
    const headers = { authorization: incoming.headers.authorization, 'content-type': 'application/json' };
    pair.answer = await exchange(url, { method: 'POST', headers, body });
    response.writeHead(pair.answer.status, pair.answer.headers).end(pair.answer.body);
  }
}
