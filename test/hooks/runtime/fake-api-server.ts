import { PassThrough } from 'node:stream';
import { meta } from '../objects.ts';

/** A fake of the API server's list, watch and patch. Every list has `listed`, and every open watch gets every event. */
export class FakeApiServer {
  listed = [];
  lists = 0;
  watches = new Set();
  patched = [];
  #version = 1;

  request = async (_verb, _path, schema) => {
    this.lists++;
    return schema.parse({ metadata: { resourceVersion: '1' }, items: await Promise.resolve(this.listed) });
  };

  stream = async (_path, signal) => {
    const response = Object.assign(new PassThrough(), { statusCode: 200 });
    this.watches.add(response);
    signal.addEventListener('abort', () => (this.watches.delete(response), response.end()));
    return response;
  };

  patch = async ({ kind }, { namespace, name }) => void this.patched.push(`${kind}/${namespace}/${name}`);

  send(type, key, { metadata, ...rest } = {}) {
    const object = { metadata: meta(key, { resourceVersion: `${++this.#version}`, ...metadata }), ...rest };
    for (const response of this.watches) response.write(`${JSON.stringify({ type, object })}\n`);
  }
}
