import { Fault, FaultData, parseJson } from '../../api/fault.ts';
import type { LocalCall } from '../../api/wire/kms-calls.ts';
import { exchange, networkCause } from '../../platform/http/client.ts';
import { reachable } from './socket.ts';

/** A login to a smart card, with a wait for the API server before it. */
const TIMEOUT_MS = 120_000;

export async function ask<In, Out>(path: string, call: LocalCall<In, Out>, input: In, ms = TIMEOUT_MS): Promise<Out> {
  const { status, body } = await exchange(new URL(`http://localhost${call.route}`), {
    socketPath: reachable(path),
    agent: false,
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(input),
    signal: AbortSignal.timeout(ms),
  }).catch((error: unknown) => {
    throw new Fault('ServerUnreachable', `nothing answers at ${path}: ${networkCause(error)}`);
  });
  if (status !== 200) throw Fault.of(parseJson(FaultData, body, `the answer of ${path}`));
  return parseJson(call.output, body, `the answer of ${path}`);
}
