import { createPrivateKey } from 'node:crypto';
import { type Bytes, fromText, repaired } from '../bytes.ts';
import { type Call, type Func, type Library, takes } from '../call.ts';
import {
  alternativeNames,
  inChainOrder,
  isRoot,
  parseCertificate,
  readCertificates,
  writeCertificates,
} from '../crypto/certificates.ts';
import { decryptOaep, jwkToPem, readPrivateKey, toPkcs8 } from '../crypto/keys.ts';
import { certificateBlocks, readPem, writePem } from '../crypto/pem.ts';
import { type Contents, readPkcs12 } from '../crypto/pkcs12-read.ts';
import { writePkcs12, writeTruststore } from '../crypto/pkcs12-write.ts';
import { salted } from '../crypto/salted.ts';
import { fail } from '../failure.ts';
import { List } from '../value.ts';

const STEPS_PER_PKCS12 = 200_000;

function filterPem(call: Call): Bytes {
  const [wanted, text] = [call.string(0).toUpperCase(), call.scanned(1, 3)];
  const { blocks, hasRest } = wanted === 'CERTIFICATE' ? { blocks: certificateBlocks(text) } : readPem(text);
  const kept = blocks.filter(({ type }) => type.toUpperCase() === wanted);
  if (kept.length === 0 && hasRest) fail('the text has no block of that type, and is not all PEM');
  return kept.map(({ type, content, headers }) => writePem(type, content, headers)).join('');
}

function filterCertChain(call: Call): Bytes {
  const [kind, { budget }] = [call.string(0), call];
  if (!['leaf', 'intermediate', 'root'].includes(kind)) fail('the kind is "leaf", "intermediate" or "root"');
  const chain =
    inChainOrder(readCertificates(call.scanned(1, 3), budget), budget) ??
    fail('the certificates do not form one chain');
  // A certificate that stands alone and signs itself is both the leaf and the root.
  const kept = chain.filter((each, at) =>
    kind === 'leaf' ? at === 0 : isRoot(each, budget) ? kind === 'root' : kind === 'intermediate' && at > 0,
  );
  return kept.length > 0 ? writeCertificates(kept) : fail(`the chain has no ${kind} certificate`);
}

function certSans(call: Call): List {
  const certificates = readCertificates(call.scanned(0, 3), call.budget);
  const [leaf] = inChainOrder(certificates, call.budget) ?? certificates;
  return new List(leaf ? alternativeNames(leaf).map(fromText) : [], 'string');
}

function rsaDecrypt(call: Call): Bytes {
  const scheme = call.string(0);
  if (scheme === 'None') return call.string(2);
  if (scheme !== 'RSA-OAEP') fail('the scheme is "RSA-OAEP" or "None"');
  return decryptOaep(call.string(1), call.string(2), call.scanned(3, 3), call.budget);
}

function keyOf({ keys: [key, other] }: Contents, { budget }: Call): Bytes {
  if (!key || other) fail('the file must hold exactly one private key');
  return writePem('PRIVATE KEY', toPkcs8(key, 'pkcs8', budget));
}

function chainOf(contents: Contents, { budget }: Call): Bytes {
  const certificates = contents.certificates.map((each) => parseCertificate(each, budget));
  if (certificates.length === 0) fail('the file holds no certificate');
  return writeCertificates(inChainOrder(certificates, budget) ?? certificates);
}

const unpacker = (count: 1 | 2, pick: (contents: Contents, call: Call) => Bytes): Func =>
  takes(count, (call) =>
    pick(readPkcs12(call.scanned(count - 1, 8), count === 2 ? call.string(0) : '', call.budget), call),
  );

function passwordAt(call: Call, at: number): Bytes {
  const password = at < call.values.length ? call.scanned(at) : '';
  return repaired(password) === password ? password : fail('a password must be UTF-8');
}

const packer = (count: 2 | 3, name: 'pemToPkcs12' | 'fullPemToPkcs12'): Func =>
  takes(count, (call) => {
    const password = passwordAt(call, 2);
    const certificates = readCertificates(call.scanned(0, 3), call.budget);
    const key = readPrivateKey(call.scanned(1, 3), call.budget);
    const keyObject = createPrivateKey({ key, type: 'pkcs8', format: 'der' });
    const at = certificates.findIndex((each) => each.checkPrivateKey(keyObject));
    const leaf = certificates[at] ?? fail('no certificate is for this key');
    const issuers = name === 'pemToPkcs12' ? [] : certificates.toSpliced(at, 1);
    const chain = [leaf, ...issuers];
    const sorted = inChainOrder(chain, call.budget);
    // Ordering drops a certificate that is given twice, which would change a file that has been delivered.
    const bags = (sorted?.[0] === leaf && sorted.length === chain.length ? sorted : chain).map(({ raw }) => raw);
    return salted(name, call, STEPS_PER_PKCS12, (salts) => writePkcs12(key, bags, password, salts).toString('base64'));
  });

const truststore = (count: 1 | 2): Func =>
  takes(count, (call) => {
    const password = passwordAt(call, 1);
    const certificates = readCertificates(call.scanned(0, 3), call.budget).map(({ raw }) => raw);
    return salted('pemTruststoreToPKCS12', call, STEPS_PER_PKCS12, (salts) =>
      writeTruststore(certificates, password, salts).toString('base64'),
    );
  });

export const pki: Library = {
  filterPEM: takes(2, filterPem),
  filterCertChain: takes(2, filterCertChain),
  certSANs: takes(1, certSans),
  rsaDecrypt: takes(4, rsaDecrypt),
  jwkPublicKeyPem: takes(1, (call) => jwkToPem(call.scanned(0, 4), 'public', call.budget)),
  jwkPrivateKeyPem: takes(1, (call) => jwkToPem(call.scanned(0, 4), 'private', call.budget)),
  pkcs12key: unpacker(1, keyOf),
  pkcs12keyPass: unpacker(2, keyOf),
  pkcs12cert: unpacker(1, chainOf),
  pkcs12certPass: unpacker(2, chainOf),
  pemToPkcs12: packer(2, 'pemToPkcs12'),
  pemToPkcs12Pass: packer(3, 'pemToPkcs12'),
  fullPemToPkcs12: packer(2, 'fullPemToPkcs12'),
  fullPemToPkcs12Pass: packer(3, 'fullPemToPkcs12'),
  pemTruststoreToPKCS12: truststore(1),
  pemTruststoreToPKCS12Pass: truststore(2),
};
