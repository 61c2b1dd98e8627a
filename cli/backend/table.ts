import type { Usage } from '../../api/kinds/hsm-pool.ts';
import type { PoolReply } from '../../api/wire/rest.ts';
import { table } from '../output.ts';

function fullness({ objects, bytes, maxObjects = Infinity, maxBytes = Infinity }: Usage): string | undefined {
  const share = Math.max(objects / maxObjects, bytes / maxBytes);
  return share > 0 ? `${Math.ceil(100 * share)}%` : undefined;
}

export function poolTable({ tokens }: PoolReply): string {
  const rows = tokens.map(({ serialNumber, tokenId, nodeName, role, health, pin, lag, capacity }) => {
    return [serialNumber, tokenId, nodeName, role, health, pin, lag, capacity?.secrets, capacity && fullness(capacity)];
  });
  const notes = tokens.flatMap(({ serialNumber, message }) => (message ? [`${serialNumber}: ${message}`] : []));
  return [table(['SERIAL', 'ID', 'NODE', 'ROLE', 'HEALTH', 'PIN', 'LAG', 'SECRETS', 'FULL'], rows), ...notes].join(
    '\n',
  );
}
