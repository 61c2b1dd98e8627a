import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { Fault } from '../../../api/fault.ts';
import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import type { Secret } from '../../../api/kube/object.ts';
import { membersDomain, serviceHost, tlsName, workloadName } from '../../../api/wire/openbao-names.ts';
import { base64Of, cachedSecret, changeSecret, createSecret, liveSecret, ownSecret, textOf } from './secrets.ts';
import { type Shares, sharesKeyOf } from './shares.ts';
import { poolOf, type Round } from './round.ts';

function hostsOf({ metadata, spec }: OpenBaoServer): string[] {
  const [short, long] = [workloadName(metadata.name), [serviceHost(metadata), `*.${membersDomain(metadata)}`]];
  return [
    ...long,
    ...long.map((host) => `${host}.cluster.local`),
    `${short}.${metadata.namespace}`,
    short,
    // For `kubectl exec` and `kubectl port-forward`.
    'localhost',
    '127.0.0.1',
    ...(spec.tls?.hosts ?? []),
  ];
}

export function certificateFrom(pem: string): X509Certificate | undefined {
  try {
    return new X509Certificate(pem);
  } catch {
    return undefined;
  }
}

export const certificateIn = (secret: Secret | undefined): X509Certificate | undefined =>
  secret?.data['tls.key'] ? certificateFrom(textOf(secret, 'tls.crt')) : undefined;

/** Has the agent issue the members' certificate, if there is none from this CA for these names. */
export async function ensureCertificate(round: Round, { envelope, ca }: Shares): Promise<void> {
  const [name, hosts] = [tlsName(round.server.metadata.name), hostsOf(round.server)];
  const names = hosts.map((host) => `${isIP(host) ? 'IP Address' : 'DNS'}:${host}`).join(', ');
  const fits = (secret: Secret | undefined): boolean =>
    secret !== undefined && textOf(secret, 'ca.crt') === ca && certificateIn(secret)?.subjectAltName === names;
  if (fits(ownSecret(round, cachedSecret(round, name)))) return;
  const secret = ownSecret(round, await liveSecret(round, name));
  // It has lost its label, or the cache is behind.
  if (secret && fits(secret)) return cachedSecret(round, name) ? undefined : changeSecret(round, secret, {});

  const issued = await poolOf(round).client.call('openBaoCertify', { ...envelope, hosts });
  if (issued.ca !== ca) throw alteredCa(round);
  const data = { 'ca.crt': base64Of(ca), 'tls.crt': base64Of(issued.cert), 'tls.key': base64Of(issued.key) };
  await (secret ? changeSecret(round, secret, data) : createSecret(round, name, data));
}

const alteredCa = ({ server }: Round): Fault =>
  new Fault(
    'WrongCertificate',
    `"ca.crt" in Secret ${sharesKeyOf(server.metadata)} is not the CA that is sealed with the shares; restore the Secret`,
  );
