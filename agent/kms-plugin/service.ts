import { createServer, type Server as Listener } from 'node:net';
import { type handleUnaryCall, Server, ServerCredentials, status } from '@grpc/grpc-js';
import { fromJSON } from '@grpc/proto-loader';
import * as z from 'zod';
import { Fault, parse } from '../../api/fault.ts';
import { logFault } from '../../platform/log.ts';
import type { Kek } from './kek.ts';

const METHODS = ['Status', 'Encrypt', 'Decrypt'];
/** A request holds at most 32 KiB of annotations, and three fields of 1 KiB. */
export const MAX_REQUEST_BYTES = 64 * 1024;

const [text, bytes] = [(id: number) => ({ type: 'string', id }), (id: number) => ({ type: 'bytes', id })];

/** Kubernetes' KMS v2, less the request ids and annotations, which are not used here. */
const DEFINITION = {
  KeyManagementService: {
    methods: Object.fromEntries(
      METHODS.map((name) => [name, { requestType: `${name}Request`, responseType: `${name}Response`, comment: '' }]),
    ),
  },
  StatusRequest: { fields: {} },
  StatusResponse: { fields: { version: text(1), healthz: text(2), keyId: text(3) } },
  EncryptRequest: { fields: { plaintext: bytes(1) } },
  EncryptResponse: { fields: { ciphertext: bytes(1), keyId: text(2) } },
  DecryptRequest: { fields: { ciphertext: bytes(1), keyId: text(3) } },
  DecryptResponse: { fields: { plaintext: bytes(1) } },
};
const SERVICE = fromJSON({ nested: { v2: { nested: DEFINITION } } }, { defaults: true })['v2.KeyManagementService'];

const Bytes = z.instanceof(Buffer);

function unary<T>(schema: z.ZodType<T>, answer: (request: T) => object): handleUnaryCall<unknown, object> {
  return ({ request }, reply) => {
    try {
      reply(null, answer(parse(schema, request, 'the request')));
    } catch (error) {
      const { outcome, message } = logFault(error, 'a request of the API server failed');
      const code = outcome === 'invalid' ? status.INVALID_ARGUMENT : status.FAILED_PRECONDITION;
      reply({ code, details: message });
    }
  };
}

export interface ServiceKeys {
  writer: () => Kek;
  decrypt: (keyId: string, ciphertext: Buffer) => Buffer;
}

/** One provider's service, not yet listening. It answers from memory, and never waits for a token. */
export function kmsService({ writer, decrypt }: ServiceKeys): Listener {
  if (!SERVICE || 'format' in SERVICE) throw new Fault('Internal', 'the KMS service is not defined');
  const server = new Server({ 'grpc.max_receive_message_length': MAX_REQUEST_BYTES, 'grpc.enable_channelz': 0 });
  server.addService(SERVICE, {
    Status: unary(z.unknown(), () => ({ version: 'v2', healthz: 'ok', keyId: writer().keyId })),
    Encrypt: unary(z.object({ plaintext: Bytes }), ({ plaintext }) => ({
      ciphertext: writer().encrypt(plaintext),
      keyId: writer().keyId,
    })),
    Decrypt: unary(z.object({ ciphertext: Bytes, keyId: z.string() }), ({ ciphertext, keyId }) => ({
      plaintext: decrypt(keyId, ciphertext),
    })),
  });
  // gRPC's own listener reads a path as a URL, and cannot set a socket's permissions.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  return createServer((connection) => injector.injectConnection(connection));
}
