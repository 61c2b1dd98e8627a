import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';
import type { Fences } from './fences.ts';

type Resolver = (hostname: string) => Promise<LookupAddress[]>;

/**
 * Refuses a URL, or gives the `lookup` to connect with. The lookup gives only the checked addresses, so DNS cannot
 * change them later.
 */
export type Guard = (url: URL) => Promise<LookupFunction>;

export function guardOf(fences: () => Fences, resolve: Resolver = (name) => lookup(name, { all: true })): Guard {
  return async (url) => {
    fences().requireUrl(url);
    const host = url.hostname.replace(/^\[|\]$/g, '');
    const addresses = isIP(host) ? [{ address: host, family: isIP(host) }] : await resolve(host);
    for (const { address } of addresses) fences().requireAddress(url.hostname, address);
    return (_name, { all }, done) =>
      process.nextTick(() =>
        all ? done(null, addresses) : done(null, addresses[0]?.address ?? '', addresses[0]?.family),
      );
  };
}
