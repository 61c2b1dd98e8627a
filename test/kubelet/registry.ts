// A FAKE registry on the node's loopback. It serves one image of containerd's own store, to one account.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { execute, succeed } from '../command.ts';

export const REGISTRY = 'localhost:5000';
export const AUTH = Buffer.from('agents:for-the-test').toString('base64');

export async function startRegistry(image) {
  const listed = await succeed('ctr', ['-n', 'k8s.io', 'images', 'list', `name==${image}`]);
  const [, manifestType, manifest] = /(application\/\S+) +(sha256:\w+)/.exec(listed.output);
  const server = createServer(async ({ url, headers }, response) => {
    if (headers.authorization !== `Basic ${AUTH}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="test"' }).end();
    const digest = /\/blobs\/(.*)/.exec(url)?.[1] ?? manifest;
    const { code, bytes } = await execute('ctr', ['-n', 'k8s.io', 'content', 'get', digest]);
    return response
      .writeHead(code === 0 ? 200 : 404, {
        'content-type': digest === manifest ? manifestType : 'application/octet-stream',
        'content-length': bytes.length,
        'docker-content-digest': digest,
      })
      .end(bytes);
  });
  await once(server.listen(Number(REGISTRY.split(':')[1]), '127.0.0.1'), 'listening');
  return () => server.close().closeAllConnections();
}
