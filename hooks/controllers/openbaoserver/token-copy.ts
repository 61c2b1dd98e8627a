// A copy of the sealed shares on the tokens, which needs a path grant like any other path.
import { Fault, isFault } from '../../../api/fault.ts';
import type { Secret } from '../../../api/kube/object.ts';
import { keyOf } from '../../../api/names.ts';
import type { SecretData } from '../../../api/secret.ts';
import type { Reading } from '../../../api/wire/agent.ts';
import { SHARES_KEY, sharesPath } from '../../../api/wire/openbao-names.ts';
import { isGranted } from '../../providers/hsm/access.ts';
import { auditedWrite } from '../../providers/hsm/write-queue.ts';
import { poolOf, type Round } from './round.ts';

const granted = (round: Round, write: boolean): boolean =>
  isGranted(poolOf(round).device, round.server.metadata.namespace, sharesPath(round.server.metadata), write);

const read = (round: Round): Promise<Reading | undefined> =>
  poolOf(round)
    .client.call('read', { path: sharesPath(round.server.metadata) })
    .catch((error: unknown) => {
      if (!isFault(error, 'PathNotFound')) throw error;
      return undefined;
    });

const copyOf = (data: SecretData): SecretData =>
  Object.fromEntries([SHARES_KEY.shares, SHARES_KEY.ca].map((key) => [key, data[key] ?? '']));

export async function readCopy(round: Round): Promise<SecretData | undefined> {
  const reading = granted(round, false) ? await read(round) : undefined;
  return reading && copyOf(reading.record.data);
}

/** Resolves to whether the tokens have a copy now. What another server left at the path is never replaced. */
export async function writeCopy(round: Round, secret: Secret): Promise<boolean> {
  if (!granted(round, true)) return false;
  const path = sharesPath(round.server.metadata);
  const [held, data] = [(await read(round))?.record, copyOf(secret.data)];
  if (held && held.data[SHARES_KEY.ca] !== data[SHARES_KEY.ca]) {
    throw new Fault(
      'Conflict',
      `path "${path}" on the tokens holds something other than this server's shares; move it, or \`kubectl hsm delete\` it`,
    );
  }
  if (held?.data[SHARES_KEY.shares] !== data[SHARES_KEY.shares]) {
    const author = { name: `OpenBaoServer ${keyOf(round.server.metadata)}` };
    const write = { path, change: { kind: 'replace', data }, ifVersion: held?.head.version ?? 0, author } as const;
    await auditedWrite(poolOf(round).client, write, { namespace: round.server.metadata.namespace });
  }
  return true;
}
