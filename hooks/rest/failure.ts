import type { Request, Response } from 'express';
import { type Fault, HTTP_STATUS, type Outcome } from '../../api/fault.ts';
import type { Codes } from '../../api/wire/routes.ts';
import { bearerOf } from '../../platform/http/server.ts';

const USUAL: Partial<Record<Outcome, string>> = { denied: 'forbidden', conflict: 'conflict', limited: 'rate_limited' };

/** Upstream's code, which its users' scripts look at. */
function codeOf({ reason, outcome, field }: Fault, request: Request, codes: Codes): string {
  if (reason === 'Unauthenticated') {
    if (bearerOf(request) || codes.unauthenticated) return codes.unauthenticated ?? 'INVALID_TOKEN';
    return request.headers.authorization ? 'INVALID_AUTH_FORMAT' : 'MISSING_AUTH_HEADER';
  }
  if (reason === 'PathNotFound') return codes.absent ?? 'secret_not_found';
  if (['NoAgent', 'AgentUnreachable', 'NoToken', 'DeviceNotFound'].includes(reason))
    return codes.unavailable ?? 'no_agents';
  if (outcome === 'invalid') return codes.fields?.[field ?? ''] ?? codes.invalid ?? 'parse_error';
  return USUAL[outcome] ?? codes.failed ?? (outcome === 'absent' ? 'not_found' : 'read_failed');
}

export function answerFailure(fault: Fault, response: Response, codes: Codes = {}): void {
  const error = { code: codeOf(fault, response.req, codes), ...fault.toJSON(), details: { error: fault.message } };
  if (fault.outcome === 'limited') response.set('retry-after', '1');
  response.status(HTTP_STATUS[fault.outcome]).json({ success: false, error });
}
