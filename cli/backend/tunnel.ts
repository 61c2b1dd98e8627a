import { once } from 'node:events';
import { createServer } from 'node:net';
import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { ObjectMeta } from '../../api/kube/object.ts';
import { ENDPOINT_SLICES, SERVICES } from '../../api/kube/resource.ts';
import { API_PORT, API_SERVICE, keyOf, type ObjectName, OPERATOR_NAMESPACE } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';

const Named = z.object({ metadata: ObjectMeta });
const Endpoint = z.object({
  conditions: z.object({ ready: z.boolean().optional() }),
  targetRef: z.object({ name: z.string() }).optional(),
});
const Slice = z.object({ endpoints: z.array(Endpoint).nullish() });

/** The namespace of the operator's Service. Someone who may not look for it gets the usual one. */
export async function findOperator(kube: Kube): Promise<string> {
  const items = await kube
    .list(SERVICES, Named, { fieldSelector: `metadata.name=${API_SERVICE}` })
    .catch((error: unknown) => {
      if (!isFault(error, 'Forbidden')) throw error;
      return [{ metadata: { namespace: OPERATOR_NAMESPACE } }];
    });
  const namespaces = items.map(({ metadata }) => metadata.namespace);
  // Anyone can give a Service this name, so another namespace never wins over the usual one, or over a rival.
  if (namespaces.includes(OPERATOR_NAMESPACE)) return OPERATOR_NAMESPACE;
  const [only, another] = namespaces;
  if (!only)
    throw new Fault(
      'ServerUnreachable',
      `this cluster has no Service ${API_SERVICE}; install the operator, or use --server or --module`,
    );
  if (another)
    throw new Fault('InvalidInput', `there is an operator in each of ${namespaces.join(', ')}; choose one with -n`);
  return only;
}

/** From the Service's endpoints, since a Pod's spec is not for everyone to read. */
async function readyPod(kube: Kube, namespace: string): Promise<ObjectName> {
  const slices = await kube.list(ENDPOINT_SLICES, Slice, {
    namespace,
    labelSelector: `kubernetes.io/service-name=${API_SERVICE}`,
  });
  const ready = slices.flatMap(({ endpoints }) => endpoints ?? []).find(({ conditions }) => conditions.ready);
  if (ready?.targetRef) return { namespace, name: ready.targetRef.name };
  throw new Fault('ServerUnreachable', `no Pod of the operator is Ready; see \`kubectl -n ${namespace} get pods\``);
}

export interface Tunnel {
  url: string;
  /** What the address stands for, for messages. */
  name: string;
  /** The certificate that verifies an https `url`, in place of the system's. */
  ca?: string;
  /** Why the API server refused the last connection, if it did. */
  refusal?: Fault;
  close(): void;
}

/** A port on loopback that leads, through the API server, to the REST API of a Ready replica. */
export async function openTunnel(kube: Kube, namespace: string): Promise<Tunnel> {
  const pod = await readyPod(kube, namespace);
  const server = createServer({ noDelay: true }, (socket) => {
    socket.on('error', () => undefined);
    kube.forward(pod, API_PORT, socket).catch((error: unknown) => {
      tunnel.refusal = Fault.from(error);
      socket.destroy();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = z.object({ port: z.int() }).parse(server.address());
  const tunnel: Tunnel = {
    url: `http://127.0.0.1:${port}`,
    name: `Pod ${keyOf(pod)}`,
    close: () => void server.close(),
  };
  return tunnel;
}
