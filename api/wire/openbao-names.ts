import { GROUP, type ObjectName } from '../names.ts';

export const OPENBAO_PORT = 8200;
export const RAFT_PORT = 8201;
/** On everything that belongs to an OpenBaoServer, with its name. */
export const SERVER_LABEL = `${GROUP}/openbao-server`;

/** The name of the StatefulSet, of its ServiceAccount, and of the Service that clients use. */
export const workloadName = (server: string): string => `${server}-openbao`;
export const membersName = (server: string): string => `${server}-openbao-members`;
export const configName = (server: string): string => `${server}-openbao-config`;
export const tlsName = (server: string): string => `${server}-openbao-tls`;
export const sharesName = (server: string): string => `${server}-openbao-shares`;

export const serviceHost = ({ namespace, name }: ObjectName): string => `${workloadName(name)}.${namespace}.svc`;
export const membersDomain = ({ namespace, name }: ObjectName): string => `${membersName(name)}.${namespace}.svc`;
/** Where the tokens keep a copy of the sealed shares. */
export const sharesPath = ({ namespace, name }: ObjectName): string => `${namespace}/openbao/${name}`;

/**
 * Each attempt to initialise a server has a CA of its own, and a folder of its own on the volumes. The CA's name has the
 * attempt's number, since the CA is with every copy of the shares and is named in the members' certificate.
 */
export const caSubject = (id: string, attempt = 1): string =>
  `CN=OpenBao CA ${id}${attempt > 1 ? ` attempt ${attempt}` : ''}`;
export const attemptIn = (subject = ''): number => Number(/ attempt (\d+)$/.exec(subject)?.[1] ?? 1);

/** The keys of the shares' Secret. The copy on the tokens has `shares` and `ca`. */
export const SHARES_KEY = {
  /** The envelope before initialisation. */
  authority: 'authority.age',
  shares: 'shares.age',
  ca: 'ca.crt',
  /** The recovery recipients that the envelope was sealed to, as JSON. Without it, the envelope is sealed again. */
  recovery: 'recovery-recipients',
  /** Present from just before `sys/init` is called until its answer is stored. */
  initializing: 'initializing',
  clusterId: 'cluster-id',
} as const;
