import { BlockList, isIP } from 'node:net';
import * as z from 'zod';
import { Fault, parse } from '../../../api/fault.ts';
import { matcherOf } from '../../../api/glob.ts';
import { FENCES, keyOf, type ObjectName } from '../../../api/names.ts';

export const wordsOf = (text: string | undefined): string[] =>
  (text ?? '')
    .replaceAll(/#.*/g, '')
    .split(/[\s,]+/)
    .filter(Boolean);

export const matchesAny = (globs: string[], text: string): boolean => globs.some((glob) => matcherOf(glob)(text));

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
const holds = (list: BlockList, address: string): boolean => list.check(address, familyOf(address));

function networkOf(entry: string): { base: string; bits: number } | undefined {
  const [, base = '', given] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(entry) ?? [];
  const most = isIP(base) === 4 ? 32 : 128;
  const bits = Number(given ?? most);
  return isIP(base) && bits <= most ? { base, bits } : undefined;
}

function listOf(entries: string[]): BlockList {
  const list = new BlockList();
  for (const { base, bits } of entries.flatMap((entry) => networkOf(entry) ?? []))
    list.addSubnet(base, bits, familyOf(base));
  return list;
}

/** The operator's own Pod, its node, and the clouds' metadata services, also as NAT64 shows them. */
const LOCAL = listOf([
  '0.0.0.0/8',
  '127.0.0.0/8',
  '169.254.0.0/16',
  '100.100.100.200',
  '168.63.129.16',
  '::/127',
  'fe80::/10',
  'fd00:ec2::/32',
  '64:ff9b::7f00:0/104',
  '64:ff9b::a9fe:0/112',
]);

/** Only an entry within a local range grants it. A wide network such as 0.0.0.0/0 does not. */
function namesLocal(entry: string): boolean {
  const network = networkOf(entry);
  return network !== undefined && holds(LOCAL, network.base) && network.bits >= (network.base === '::' ? 127 : 8);
}

const HOST = /^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*)$/i;
const words = (valid: (word: string) => boolean, rule: string, fallback = ''): z.ZodType<string[]> =>
  z
    .string()
    .prefault(fallback)
    .transform(wordsOf)
    .superRefine((all, context) => {
      for (const word of all) if (!valid(word)) context.addIssue(`"${word}" is not ${rule}`);
    });
const Switch = z
  .string()
  .trim()
  .prefault('false')
  .pipe(z.enum(['true', 'false']))
  .transform((text) => text === 'true');

const Settings = z.strictObject({
  addresses: words(
    (word) => HOST.test(word) || !!networkOf(word),
    'a host name, *.domain, *, IP or CIDR',
    'kms.hanzo.ai',
  ),
  allowHttp: Switch,
  serviceAccounts: words((word) => /^[a-z0-9*-]+\/[a-z0-9*.-]+$/.test(word), 'NAMESPACE/NAME'),
  cloudIdentity: words((word) => /^[a-z0-9*-]+$/.test(word), 'a namespace'),
  singleTenant: Switch,
});

/** The access policy: the addresses that manifests may reach, and the identities that they may use. */
export class Fences {
  readonly singleTenant: boolean;
  /** Changes when the addresses that may be reached do. */
  readonly reach: string;
  readonly #settings: z.infer<typeof Settings>;
  readonly #where: string;
  readonly #networks: BlockList;
  readonly #localNetworks: BlockList;

  constructor(namespace: string, data: Record<string, string>) {
    this.#where = `ConfigMap ${namespace}/${FENCES}`;
    this.#settings = parse(Settings, data, this.#where);
    this.singleTenant = this.#settings.singleTenant;
    this.reach = [this.singleTenant, this.#settings.allowHttp, ...this.#settings.addresses].join();
    this.#networks = listOf(this.#settings.addresses);
    this.#localNetworks = listOf(this.#settings.addresses.filter(namesLocal));
  }

  /** What can be refused before a name is looked up. */
  requireUrl({ protocol, hostname, username, password }: URL): void {
    if (username || password || !['http:', 'https:'].includes(protocol))
      throw new Fault('AddressNotGranted', 'a server must be an http or https URL without a user name or password');
    if (this.singleTenant) return;
    if (protocol === 'http:' && !this.#settings.allowHttp)
      throw new Fault('AddressNotGranted', `${hostname} is plain HTTP; use https, or set allowHttp in ${this.#where}`);
    if (!this.#lists(hostname) && this.#networks.rules.length === 0) throw this.#unlisted(hostname);
  }

  requireAddress(hostname: string, address: string): void {
    if (this.singleTenant) return;
    if (holds(LOCAL, address)) {
      if (holds(this.#localNetworks, address)) return;
      const cause = `${hostname} is a loopback, link-local or metadata address`;
      throw new Fault('AddressNotGranted', `${cause}; only that IP in addresses of ${this.#where} grants it`);
    }
    if (!this.#lists(hostname) && !holds(this.#networks, address)) throw this.#unlisted(hostname);
  }

  requireAccount(account: ObjectName): void {
    if (this.singleTenant || matchesAny(this.#settings.serviceAccounts, keyOf(account))) return;
    const cause = `tokens of ServiceAccount ${keyOf(account)} are not lent`;
    throw new Fault('IdentityNotLent', `${cause}; add it to serviceAccounts in ${this.#where}`);
  }

  requireCloud(namespace: string): void {
    if (this.singleTenant || matchesAny(this.#settings.cloudIdentity, namespace)) return;
    const cause = `the operator's cloud identity is not lent to namespace "${namespace}"`;
    throw new Fault('IdentityNotLent', `${cause}; add it to cloudIdentity in ${this.#where}`);
  }

  #lists(hostname: string): boolean {
    const name = hostname.replace(/\.$/, '');
    return this.#settings.addresses
      .map((entry) => entry.toLowerCase())
      .some((entry) => (entry.startsWith('*') ? name.endsWith(entry.slice(1)) : name === entry));
  }

  #unlisted(hostname: string): Fault {
    return new Fault('AddressNotGranted', `${hostname} is not granted; add it to addresses in ${this.#where}`);
  }
}
