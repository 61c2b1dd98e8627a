import { type Usage, usedRatio } from '../../api/kinds/hsm-pool.ts';
import type { PoolReply, PoolToken } from '../../api/wire/rest.ts';
import { table } from '../output.ts';

const HEADER = ['SERIAL', 'ID', 'NODE', 'ROLE', 'HEALTH', 'PIN', 'LAG', 'SECRETS', 'FULL', 'RECORDS'];

const fullness = (usage: Usage): string | undefined =>
  usedRatio(usage) > 0 ? `${Math.ceil(100 * usedRatio(usage))}%` : undefined;

function rowOf(token: PoolToken): (string | number | undefined)[] {
  const { serialNumber, tokenId, nodeName, role, health, pin, lag, capacity, storage, recordFormat } = token;
  const records = storage && `${storage},${recordFormat === 2 ? 'encrypted' : 'clear'}`;
  return [
    serialNumber,
    tokenId,
    nodeName,
    role,
    health,
    pin,
    lag,
    capacity?.secrets,
    capacity && fullness(capacity),
    records,
  ];
}

export function poolTable({ tokens }: PoolReply): string {
  const notes = tokens.flatMap(({ serialNumber, message }) => (message ? [`${serialNumber}: ${message}`] : []));
  return [table(HEADER, tokens.map(rowOf)), ...notes].join('\n');
}
