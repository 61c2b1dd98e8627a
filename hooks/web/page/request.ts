const TIMEOUT_MS = 60_000;

/** The API's error, or the page's own account of why there is no answer. */
export class Refusal extends Error {
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

export const isRefusal = (error: unknown, reason: string): boolean =>
  error instanceof Refusal && error.reason === reason;

/** A write that failed in one of these ways may have been stored. */
export const isInDoubt = (error: unknown): boolean =>
  ['ServerUnreachable', 'WriteUnconfirmed'].some((reason) => isRefusal(error, reason));

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  route: string;
  bearer?: string;
  body?: object;
}

type ErrorReply = { error?: { reason: string; message: string } };

function refusalOf({ status, headers }: Response, reply: ErrorReply | undefined, doubt: string): Refusal {
  const wait = status === 429 && /^\d+$/.test(headers.get('retry-after') ?? '') && headers.get('retry-after');
  const { reason, message } = reply?.error?.reason
    ? reply.error
    : { reason: 'ServerUnreachable', message: `the answer (HTTP ${status}) is not the API's${doubt}` };
  return new Refusal(reason, wait ? `${message} (try again in ${wait} s)` : message);
}

/** A reply without the member `expected` is a proxy's, and not the API's. */
export async function request<T>(
  { method, route, bearer, body }: Request,
  expected: keyof T,
): Promise<{ reply: T; headers: Headers }> {
  const doubt = bearer && method !== 'GET' ? '. The change may still have taken effect' : '';
  // Relative, so that a proxy's path prefix is kept.
  const response = await fetch(`../api/v1${route}`, {
    method,
    headers: {
      ...(bearer && { authorization: `Bearer ${bearer}` }),
      ...(body && { 'content-type': 'application/json' }),
    },
    ...(body && { body: JSON.stringify(body) }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Refusal('ServerUnreachable', `the API does not answer; check the connection or the port-forward${doubt}`);
  });
  const reply: (T & ErrorReply) | undefined = await response.json().catch(() => undefined);
  if (!response.ok || !reply?.[expected]) throw refusalOf(response, reply, doubt);
  return { reply, headers: response.headers };
}
