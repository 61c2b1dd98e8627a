// What an HSMIssuer's rules allow, as a pure function.
import { BlockList, isIPv6 } from 'node:net';
import { millisecondsOf } from '../../api/duration.ts';
import { matcherOf } from '../../api/glob.ts';
import {
  HOST_PATTERN,
  ISSUER_DEFAULTS,
  MAX_CERTIFICATE_MS,
  type Rule,
  type Usage,
  USAGES,
} from '../../api/kinds/hsm-issuer.ts';
import type { SigningOrder } from '../../api/wire/issuer.ts';
import { type AlternativeName, refuse, type Request } from './request.ts';

const DNS_NAME = new RegExp(`^(?=.{1,253}$)(\\*\\.)?${HOST_PATTERN}$`);
/** No user, port, query, escape or dot segment, so that every parser reads it alike. */
const URI = new RegExp(`^(?=.{1,2048}$)[a-z][a-z0-9+.-]*://${HOST_PATTERN}(/(?!\\.\\.?(/|$))[A-Za-z0-9._-]+)*$`);

export interface Grant extends Request {
  usages: Usage[];
  durationMs: number;
}

const quoted = (text: string): string => JSON.stringify(text.slice(0, 100));
const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIPv6(address) ? 'ipv6' : 'ipv4');

/** A wildcard is one label, so it is allowed only where the pattern allows every name that it stands for. */
function coversHost(pattern: string, name: string): boolean {
  const [, stars, domain = ''] = /^(?:(\*+)\.)?(.*)$/.exec(pattern) ?? [];
  if (!stars) return name === domain;
  return stars === '**' ? name.endsWith(`.${domain}`) : name.slice(name.indexOf('.') + 1) === domain && name !== domain;
}

export function coversAddress(range: string, address: string): boolean {
  const [network = '', bits] = range.split('/');
  if (familyOf(network) !== familyOf(address)) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits), familyOf(network));
  return list.check(address, familyOf(address));
}

function coversUri(pattern: string, uri: string): boolean {
  const [wanted, given] = [pattern, uri].map((each) => each.replace('://', ':'));
  return matcherOf(wanted ?? '')(given ?? '');
}

function coversName(rule: Rule, { type, value }: AlternativeName): boolean {
  if (type === 'dns') return (rule.dnsNames ?? []).some((pattern) => coversHost(pattern, value));
  if (type === 'ip') return (rule.ipRanges ?? []).some((range) => coversAddress(range, value));
  return (rule.uris ?? []).some((pattern) => coversUri(pattern, value));
}

function coversRequester({ namespaces, users }: Rule, { namespace, user }: SigningOrder['requester']): boolean {
  if (!namespaces && !users) return true;
  const isInside = namespace !== undefined && (namespaces ?? []).some((glob) => matcherOf(glob)(namespace));
  return isInside || (user !== undefined && (users ?? []).includes(user));
}

function requireWellFormed({ names, commonName }: Request): void {
  if (names.length === 0 && commonName === undefined) refuse('the request has no name');
  for (const { type, value } of names) {
    if (type === 'dns' && !DNS_NAME.test(value))
      refuse(`${quoted(value)} is not a DNS name in lower case, with no last dot and "*" only as its first label`);
    if (type === 'url' && !URI.test(value)) refuse(`${quoted(value)} is not a URI with only a host and a plain path`);
    if (type === 'ip' && value.startsWith('::ffff:')) refuse(`write ${quoted(value)} as an IPv4 address`);
  }
}

/** What one rule grants, or why it grants nothing. */
function grantOf(rule: Rule, request: Request, order: SigningOrder): Grant | string {
  const { names, commonName } = request;
  const stray = names.find((name) => !coversName(rule, name));
  if (stray) return `the name ${quoted(stray.value)}`;
  const isListed = names.some(({ type, value }) => type !== 'url' && value === commonName);
  if (commonName !== undefined && !isListed && !rule.commonNames?.includes(commonName))
    return `the common name ${quoted(commonName)}, which is not among the request's DNS names`;
  const allowed = rule.usages ?? USAGES;
  const asked = order.usages.map((usage) => (usage === 'signing' ? 'digital signature' : usage));
  const isExtended = (usage: string): boolean => usage.endsWith(' auth');
  // Clients ask for these two by habit, and they allow nothing without an extended usage.
  const excess = asked.find((usage) => ![...allowed, 'digital signature', 'key encipherment'].includes(usage));
  if (excess) return `the usage ${quoted(excess)}`;
  // A certificate with no extended usage would be good for all of them.
  const extended = allowed.filter((usage) => isExtended(usage) && (asked.includes(usage) || !asked.some(isExtended)));
  if (extended.length === 0) return 'any use, since its usages have neither "server auth" nor "client auth"';
  const longest = Math.min(millisecondsOf(rule.maxDuration ?? ISSUER_DEFAULTS.maxDuration), MAX_CERTIFICATE_MS);
  const durationMs = order.seconds
    ? 1000 * order.seconds
    : Math.min(longest, millisecondsOf(ISSUER_DEFAULTS.maxDuration));
  if (!(durationMs > 0 && durationMs <= longest)) return `a duration over ${longest / 3_600_000} hours`;
  const keyUsages = USAGES.filter(
    (usage) => !isExtended(usage) && (usage === 'digital signature' || asked.includes(usage)),
  );
  return { ...request, usages: [...keyUsages, ...extended], durationMs };
}

export function authorise(rules: Rule[], request: Request, order: SigningOrder): Grant {
  if (order.isCA) refuse('a certificate cannot be a CA');
  requireWellFormed(request);
  const { user, namespace } = order.requester;
  const verdicts = rules.flatMap((rule, at) =>
    coversRequester(rule, order.requester) ? { at, verdict: grantOf(rule, request, order) } : [],
  );
  if (verdicts.length === 0) refuse(`no rule of the HSMIssuer covers ${user ?? `namespace ${namespace}`}`);
  const causes: string[] = [];
  for (const { at, verdict } of verdicts) {
    if (typeof verdict !== 'string') return verdict;
    causes.push(`allow[${at}] does not allow ${verdict}`);
  }
  return refuse(causes.slice(0, 5).join('; '));
}
