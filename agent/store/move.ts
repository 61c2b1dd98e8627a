import { Fault, isFault } from '../../api/fault.ts';
import type { Limits } from '../pkcs11/profile.ts';
import { ENCRYPTION_BYTES } from './data-key.ts';
import { isSystemPath } from './label.ts';
import { amount, CONFLICTS_KEPT, makeRoom, usedBy } from './room.ts';
import type { Store } from './store.ts';

/** Fails unless an otherwise empty token could take the newest version of every path. It asks nothing of the token. */
export function requireRoomForAll(from: Store, onToken: Store, limits: Limits, serial: string): void {
  const total = usedBy(onToken.inventory);
  const chunkBytes = limits.objectBytes - ENCRYPTION_BYTES;
  for (const path of from.inventory.records.keys()) {
    const [newest] = from.inventory.versions(path, '');
    const bytes = newest?.objects.reduce((sum, object) => sum + object.bytes, 0) ?? 0;
    const needed = amount(Math.ceil(bytes / chunkBytes), bytes);
    total.objects += needed.objects;
    total.bytes += needed.bytes;
  }
  if (Array.isArray(makeRoom(limits, total, { bytes: 0, mayUseReserve: false }, () => []))) return;
  const cause = `its ${from.usage().secrets} secrets need ${total.objects} objects and ${total.bytes} bytes`;
  throw new Fault(
    'NoRoom',
    `token ${serial} keeps its records on the node, since ${cause}; delete some, or keep \`storage: node\``,
  );
}

/** Copies every path's newest version, and then as much history as `to` keeps and has room for. */
export async function copyRecords(from: Store, to: Store): Promise<void> {
  // A path that was left out would pass for one that is absent.
  const [damaged] = from.damaged();
  if (damaged)
    throw new Fault('RecordDamaged', `the records do not move while "${damaged}" is damaged; write it again`);
  for (const path of [...from.inventory.records.keys()].filter(isSystemPath)) {
    const record = from.system(path);
    if (record) await to.put(record);
  }
  const paths = [...from.heads.keys()];
  for (const path of paths) await to.put(await from.fetch(path));
  try {
    for (const path of paths) {
      const earlier = from.versions(path).slice(1, 1 + to.history + CONFLICTS_KEPT);
      for (const { id } of earlier.filter((head) => !head.damaged)) await to.putHistory(await from.fetch(path, id));
    }
  } catch (error) {
    if (!isFault(error, 'NoRoom')) throw error;
  }
  await to.rescan();
  const lost = paths.find((path) => to.heads.get(path)?.id !== from.heads.get(path)?.id || to.heads.get(path)?.damaged);
  if (lost !== undefined) throw new Fault('TokenFailed', `the copy of "${lost}" does not read back`);
}
