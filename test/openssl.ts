// OpenSSL makes the requests, and judges the certificates.
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratch } from './suite.ts';

export const folder = scratch();
const P256 = 'ec -pkeyopt ec_paramgen_curve:P-256';

export const openssl = (words, input) =>
  String(execFileSync('openssl', words.split(' '), { cwd: folder, input, stdio: 'pipe' }));

/** A PKCS#10 request in PEM. `names` are as OpenSSL takes them, such as `DNS:a.example,IP:10.0.0.1`. */
export const requestFor = (names, { subject = '/', key = P256, more = '' } = {}) =>
  openssl(
    `req -new -newkey ${key} -nodes -keyout leaf.key -subj ${subject}${names ? ` -addext subjectAltName=${names}` : ''}${more}`,
  );

/** "OK", or what OpenSSL has against the chain. */
export function verdictOn(chain, bundle, options = '-purpose sslserver') {
  writeFileSync(join(folder, 'bundle.pem'), bundle);
  writeFileSync(join(folder, 'chain.pem'), chain);
  const words = `verify -x509_strict -CAfile bundle.pem -untrusted chain.pem ${options} chain.pem`.split(' ');
  const { status, stderr } = spawnSync('openssl', words, { cwd: folder, encoding: 'utf8' });
  return status === 0 ? 'OK' : stderr;
}

/** A root that stays with its owner, and the function that has it certify a request. */
export function offlineRoot() {
  const extensions = '-addext keyUsage=critical,keyCertSign';
  openssl(`req -x509 -newkey ${P256} -nodes -keyout offline.key -out offline.pem -subj /CN=Offline ${extensions}`);
  const certify = (request, days = 30) =>
    openssl(`x509 -req -CA offline.pem -CAkey offline.key -days ${days} -copy_extensions copy`, request);
  return { certificate: readFileSync(join(folder, 'offline.pem'), 'utf8'), certify };
}
