import type { Fault } from '../api/fault.ts';
import { log } from '../platform/log.ts';

export interface Audited {
  /** A user, or an object such as `HSMSecret shop/db`. It is empty for a caller that was not authenticated. */
  user: string;
  action: string;
  device?: string;
  path?: string;
  version?: number;
  status?: number;
  /** Of a certificate that is issued or refused. */
  certificate?: {
    issuer: string;
    request: string;
    token?: string;
    serial?: string;
    names?: string[];
    notAfter?: string;
  };
}

/** LOG_LEVEL does not turn it off. */
const trail = log.child({ audit: true }, { level: 'info' });

/** One line for each read, write and denial. It takes no message, which might quote a value. */
export function audit(what: Audited, fault?: Fault): void {
  const isDenied = fault?.outcome === 'denied' || fault?.outcome === 'unauthenticated';
  trail.info({ ...what, outcome: isDenied ? 'denied' : fault ? 'failed' : 'done', reason: fault?.reason }, 'request');
}
