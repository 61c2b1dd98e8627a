// A proxy between a stack's engine and its hooks, which keeps the last request and answer for each object.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { COMPOSITE_CONTROLLERS, DECORATOR_CONTROLLERS } from '../../../api/kube/resource.ts';
import { exchange } from '../../../platform/http/client.ts';

export class Recorder {
  /** By `HOOK/STEP NAMESPACE/NAME`. */
  pairs = new Map();
  /** The names of the hooks that the install registers. */
  hooks = new Set();

  async start(stack) {
    this.server = createServer((request, response) => {
      this.#forward(stack.info.hooks, request, response).catch(() => response.destroy());
    }).listen(0, '127.0.0.1');
    await once(this.server, 'listening');

    // An engine reads a controller's URLs when it starts.
    const release = stack.kill('engine');
    for (const resource of [COMPOSITE_CONTROLLERS, DECORATOR_CONTROLLERS]) {
      for (const { metadata, spec } of await stack.list(resource)) {
        for (const { webhook } of Object.values(spec.hooks)) {
          const url = Object.assign(new URL(webhook.url), { port: this.server.address().port });
          this.hooks.add(url.pathname.split('/')[2]);
          webhook.url = url.href;
        }
        await stack.patch(resource, `/${metadata.name}`, { spec: { hooks: spec.hooks } });
      }
    }
    release();
  }

  stop() {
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
