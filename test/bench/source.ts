// The floor's hook, and the peers' source: values in memory, and the least that a correct hook can do with them.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import * as z from 'zod';
import { SECRETS } from '../../api/kube/resource.ts';
import { Kube } from '../../platform/kube/client.ts';

const kube = new Kube();
const passwords = new Map();
const valuesOf = (key) => ({ user: 'shop', host: 'db', password: passwords.get(key) ?? 'first' });

async function sync({ parent: { metadata, status }, children }) {
  const { namespace, name } = metadata;
  const data = Object.fromEntries(
    Object.entries(valuesOf(`${namespace}/${name}`)).map(([key, value]) => [key, btoa(value)]),
  );
  const [child] = Object.values(children['Secret.v1']);
  if (!child) await kube.get(SECRETS, metadata, z.unknown());
  const conditions = [{ type: 'Ready', status: child?.data.password === data.password ? 'True' : 'Unknown' }];
  if (conditions[0].status === 'True' && status?.conditions[0].status === 'True') return undefined;
  return {
    status: { conditions },
    children: [{ apiVersion: 'v1', kind: 'Secret', metadata: { namespace, name }, data }],
  };
}

const server = createServer(async (request, response) => {
  const key = decodeURIComponent(request.url.slice(1));
  if (request.method === 'PUT') passwords.set(key, await json(request));
  const answer = request.method === 'POST' ? await sync(await json(request)) : valuesOf(key);
  response.writeHead(answer ? 200 : 429, { 'retry-after': '3600' }).end(JSON.stringify(answer));
});
server.keepAliveTimeout = 120_000;
server.listen(Number(process.argv[2]), '127.0.0.1');
