import type { Server } from 'node:http';
import { BlockList, isIPv6, type Socket } from 'node:net';
import { createSecureContext, type SecureContextOptions, TLSSocket } from 'node:tls';

/** The first byte of a TLS handshake. No HTTP request starts with it. */
const HANDSHAKE = 0x16;
const FIRST_BYTE_MS = 10_000;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Takes an address, or a URL's host name. */
export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, '$1');
  return host === 'localhost' || LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
}

/** Whether what is sent on this connection is hidden from the network. */
export const isPrivate = (socket: Socket): boolean =>
  socket instanceof TLSSocket || isLoopback(socket.remoteAddress ?? '');

/** Lets an HTTP server take TLS as well, on the same port. */
export function withOptionalTls(server: Server, certificate: SecureContextOptions): Server {
  const secureContext = createSecureContext(certificate);
  const serveHttp = server.listeners('connection');
  return server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    const giveUp = (): void => void socket.destroy();
    socket.on('error', giveUp).setTimeout(FIRST_BYTE_MS, giveUp);
    socket.once('data', (first: Buffer) => {
      socket.setTimeout(0, giveUp).pause().unshift(first);
      const stream = first[0] === HANDSHAKE ? new TLSSocket(socket, { isServer: true, secureContext }) : socket;
      for (const serve of serveHttp) serve.call(server, stream);
      stream.resume();
    });
  });
}
