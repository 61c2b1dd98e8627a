// A root's name constraints. Clients enforce them, so they hold even against whoever steals a token and its PIN.
import { Constructed, Primitive, Sequence } from 'asn1js';
import ipaddr from 'ipaddr.js';
import * as z from 'zod';
import type { Rule } from '../../api/kinds/hsm-issuer.ts';
import type { AlternativeName } from './request.ts';
import { coversAddress } from './rules.ts';

/** A domain stands for itself and every name under it. A URI's host stands only for itself. */
export const Scope = z.object({
  domains: z.array(z.string()),
  ranges: z.array(z.string()),
  hosts: z.array(z.string()),
});
export type Scope = z.infer<typeof Scope>;

/** A kind of name with no constraint would be free, so one that no rule has is confined to this reserved domain. */
const NOWHERE = 'invalid';
const TAGS = { email: 1, dns: 2, url: 6, ip: 7 };

const hostOf = (uri: string): string => uri.split('/')[2] ?? '';
const distinct = (texts: string[]): string[] => [...new Set(texts)].toSorted();

export const scopeOf = (rules: Rule[]): Scope => ({
  domains: distinct(rules.flatMap(({ dnsNames = [] }) => dnsNames.map((name) => name.replace(/^\*+\./, '')))),
  ranges: distinct(rules.flatMap(({ ipRanges = [] }) => ipRanges)),
  hosts: distinct(rules.flatMap(({ uris = [] }) => uris.map(hostOf))),
});

export function permits({ domains, ranges, hosts }: Scope, { type, value }: AlternativeName): boolean {
  if (type === 'dns') return domains.some((domain) => value === domain || value.endsWith(`.${domain}`));
  return type === 'ip' ? ranges.some((range) => coversAddress(range, value)) : hosts.includes(hostOf(value));
}

export function contains(outer: Scope, inner: Scope): boolean {
  const isInside = (range: string): boolean => {
    const [network = '', bits] = range.split('/');
    return outer.ranges.some((each) => coversAddress(each, network) && Number(each.split('/')[1]) <= Number(bits));
  };
  return (
    inner.domains.every((value) => permits(outer, { type: 'dns', value })) &&
    inner.ranges.every(isInside) &&
    inner.hosts.every((host) => outer.hosts.includes(host))
  );
}

function addressAndMask(range: string): Buffer {
  const [address, bits] = ipaddr.parseCIDR(range);
  const bytes = address.toByteArray();
  const mask = bytes.map((_, at) => (0xff00 >> Math.min(8, Math.max(0, bits - 8 * at))) & 0xff);
  return Buffer.from([...bytes.map((byte, at) => byte & (mask[at] ?? 0)), ...mask]);
}

const subtree = (kind: keyof typeof TAGS, base: string): Sequence =>
  new Sequence({
    value: [
      new Primitive({
        idBlock: { tagClass: 3, tagNumber: TAGS[kind] },
        valueHex: kind === 'ip' ? addressAndMask(base) : Buffer.from(base),
      }),
    ],
  });

/** The value of the extension. */
export function encodeConstraints({ domains, ranges, hosts }: Scope): ArrayBuffer {
  const orNowhere = (names: string[]): string[] => (names.length > 0 ? names : [NOWHERE]);
  const permitted = [
    subtree('email', NOWHERE),
    ...orNowhere(domains).map((domain) => subtree('dns', domain)),
    ...orNowhere(hosts).map((host) => subtree('url', host)),
    ...ranges.map((range) => subtree('ip', range)),
  ];
  const excluded = ranges.length > 0 ? [] : ['0.0.0.0/0', '::/0'].map((range) => subtree('ip', range));
  const lists = [permitted, excluded].flatMap((value, tagNumber) =>
    value.length > 0 ? new Constructed({ idBlock: { tagClass: 3, tagNumber }, value }) : [],
  );
  return new Sequence({ value: lists }).toBER();
}
