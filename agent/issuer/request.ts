// Reads a PKCS#10 request. Nothing of it reaches a certificate but its key, and the names that are returned here.
import { createPublicKey, type KeyObject } from 'node:crypto';
import { SocketAddress } from 'node:net';
import * as x509 from '../../platform/x509.ts';
import { Constructed, fromBER, Primitive } from 'asn1js';
import { Fault } from '../../api/fault.ts';

const MAX_REQUEST_BYTES = 32 * 1024;
const MAX_NAMES = 100;
const ALTERNATIVE_NAMES = '2.5.29.17';
/** By the tag of a GeneralName. */
const KINDS = new Map(Object.entries({ 2: 'dns', 6: 'url', 7: 'ip' } as const));

export interface AlternativeName {
  type: 'dns' | 'ip' | 'url';
  value: string;
}

export interface Request {
  publicKey: KeyObject;
  commonName: string | undefined;
  names: AlternativeName[];
}

export function refuse(cause: string): never {
  throw new Fault('NotAllowed', cause);
}

function addressOf(bytes: Buffer): string {
  if (bytes.length === 4) return bytes.join('.');
  if (bytes.length !== 16) refuse('an IP address of the request is malformed');
  return new SocketAddress({ address: bytes.toString('hex').replaceAll(/(.{4})(?!$)/g, '$1:'), family: 'ipv6' })
    .address;
}

/** The library passes over the kinds of name that it does not know. */
function namesIn({ value }: x509.Extension): AlternativeName[] {
  const { result, offset } = fromBER(value);
  if (offset !== value.byteLength || !(result instanceof Constructed)) refuse("the request's names are malformed");
  return result.valueBlock.value.map((name) => {
    const type = name.idBlock.tagClass === 3 ? KINDS.get(String(name.idBlock.tagNumber)) : undefined;
    if (!type || !(name instanceof Primitive)) refuse('only DNS names, IP addresses and URIs can be certified');
    const bytes = Buffer.from(name.valueBlock.valueHexView);
    return { type, value: type === 'ip' ? addressOf(bytes) : bytes.toString('latin1') };
  });
}

function requireStrong({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): void {
  const { modulusLength = 0, namedCurve = '' } = details ?? {};
  if (type === 'rsa' ? modulusLength >= 2048 && modulusLength <= 8192 : type === 'ed25519') return;
  if (!['prime256v1', 'secp384r1', 'secp521r1'].includes(namedCurve))
    refuse('the key must be RSA of 2,048 to 8,192 bits, P-256, P-384, P-521 or Ed25519');
}

async function read(pem: string): Promise<Request> {
  const request = new x509.Pkcs10CertificateRequest(x509.PemConverter.decodeFirst(pem));
  const publicKey = createPublicKey({ key: Buffer.from(request.publicKey.rawData), format: 'der', type: 'spki' });
  requireStrong(publicKey);
  if (!(await request.verify())) refuse("the request's signature is wrong");
  if (request.extensions.some((each) => each instanceof x509.BasicConstraintsExtension && each.ca))
    refuse('a certificate cannot be a CA');
  const subject = request.subjectName.toJSON().flatMap((part) => Object.entries(part));
  const [other] = subject.find(([type]) => type !== 'CN') ?? [];
  const [commonName, another] = subject.flatMap(([, values]) => values);
  if (other !== undefined || another !== undefined)
    refuse(`the subject can have one common name and nothing else, and has ${other ?? 'two'}`);
  const names = request.extensions.filter(({ type }) => type === ALTERNATIVE_NAMES).flatMap(namesIn);
  if (names.length > MAX_NAMES) refuse(`a certificate has at most ${MAX_NAMES} names`);
  return { publicKey, commonName, names };
}

export async function readRequest(pem: string): Promise<Request> {
  if (pem.length > MAX_REQUEST_BYTES) refuse(`a request has at most ${MAX_REQUEST_BYTES} bytes`);
  return read(pem).catch((error: unknown) => {
    if (error instanceof Fault) throw error;
    return refuse('the request is not PKCS#10 in PEM');
  });
}
