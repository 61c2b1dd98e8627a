import { timestampOf } from '../../api/kinds/kind.ts';
import { HSM_POOLS } from '../../api/kube/resource.ts';
import { ANNOTATION, poolName } from '../../api/names.ts';
import type { Author } from '../../api/record.ts';
import type { UserInfo } from '../../api/wire/sign-in.ts';
import { openBackupWith } from '../../platform/backup.ts';
import { noQuorum } from '../../platform/pool/view.ts';
import { usableOf } from '../../platform/recipients.ts';
import { fetchRecipients, findLastCopies, type Readers } from '../providers/hsm/last-copies.ts';
import { followedPool, type Lineage, lineageOf } from '../providers/hsm/lineage.ts';
import type { Call, Handlers } from './call.ts';

export type BackupRoute =
  | 'exportIdentities'
  | 'backupKey'
  | 'openBackup'
  | 'adoptIdentities'
  | 'noteBackup'
  | 'restoreNewest'
  | 'restoreEarlier'
  | 'noteRestore'
  | 'acceptPool';

/** The pool's id, if a majority is there to speak for it. */
function servingPool({ pool }: Call): string {
  const { view, outage } = pool.state;
  if (!view.roster || !view.quorate) throw outage ?? noQuorum(view);
  return view.roster.pool;
}

/** The author in a backup is the restorer's word, so the restorer is named beside it. */
const restoredBy = <T extends { author?: Author | undefined }>({ username }: UserInfo, saved: T): T => ({
  ...saved,
  author: { ...saved.author, restoredBy: username },
});

export function backupHandlers(readers: Readers): Handlers<BackupRoute> {
  const { kube, pools } = readers;
  const annotate = ({ device: { metadata } }: Call, annotations: Record<string, string>): Promise<void> =>
    kube.patch(
      HSM_POOLS,
      { namespace: metadata.namespace, name: poolName(metadata.name) },
      { metadata: { annotations } },
    );
  const link = (call: Call, lineage: Lineage): Promise<void> =>
    annotate(call, { [ANNOTATION.lineage]: JSON.stringify(lineage) });

  return {
    async exportIdentities({ pool, device, body }) {
      const recipients = [...usableOf(device.spec.recoveryRecipients), ...body.recipients];
      return { ...(await pool.call('exportIdentities', { recipients })), recoverable: recipients.length > 0 };
    },
    backupKey: ({ pool, body }) => pool.call('backupKey', body),
    openBackup: ({ pool, body }) =>
      openBackupWith(Buffer.from(body.file, 'base64'), (input) => pool.call('backupKey', input)),
    adoptIdentities: ({ pool, body }) => pool.call('adoptIdentities', body),
    async noteBackup(call) {
      servingPool(call);
      const hold = pools.holdOf(call.device);
      if (hold) throw hold;
      await annotate(call, { [ANNOTATION.lastBackup]: timestampOf(new Date()) });
      return {};
    },
    restoreNewest: ({ pool, device, body, caller, isWaiting }) =>
      pool.writes.restore(restoredBy(caller, body), { namespace: device.metadata.namespace, isWaiting }),
    restoreEarlier: ({ pool, body, caller }) => pool.call('restoreEarlier', restoredBy(caller, body)),

    async noteRestore(call) {
      const { device, pool: client, body } = call;
      const [pool, object] = [servingPool(call), pools.objectOf(device)];
      const followed = followedPool(object, client.state.view) ?? pool;
      const recipients = await fetchRecipients(readers, device);
      const before = lineageOf(object, followed);
      const family = [followed, ...(before?.restoredFrom ?? [])];
      // A backup of format 1 names no pool. Linking it to any is safe, since a target keeps a value that the pool lacks.
      const sources = body.pool
        ? [body.pool]
        : recipients.flatMap(({ delivered }) => delivered.map(({ store }) => store));
      if (followed !== pool && body.pool && !family.includes(body.pool))
        return { lastCopies: [], held: pools.holdOf(device)?.message };
      const restoredFrom = [...new Set([...family, ...sources])].filter((each) => each !== pool);
      const lastCopies = await findLastCopies(readers, client, recipients, { restoredFrom, withData: body.withData });
      if (!body.dryRun && restoredFrom.length > 0)
        await link(call, { pool, restoredFrom, accepted: lineageOf(object, pool)?.accepted });
      return { lastCopies };
    },

    async acceptPool(call) {
      const pool = servingPool(call);
      const restoredFrom = lineageOf(pools.objectOf(call.device), pool)?.restoredFrom ?? [];
      await link(call, { pool, restoredFrom, accepted: true });
      return { pool };
    },
  };
}
