import type { Write } from '../../api/wire/agent.ts';
import type { WriteReply } from '../../api/wire/rest.ts';
import type { Globals } from '../plugin.ts';
import type { Pool } from './pool.ts';
import { restClient } from './rest-client.ts';

/** The cluster's pool, through the operator's REST API. */
export async function remotePool(globals: Globals): Promise<Pool> {
  const { ask, close } = await restClient(globals);

  function write({ path, change, ifVersion }: Write): Promise<WriteReply> {
    if (change.kind === 'delete') return ask('delete', undefined, { path, ifVersion });
    if (change.kind === 'rollback') return ask('rollback', { to: change.to, ifVersion }, { path });
    const { metadata } = change;
    if (change.kind === 'replace') return ask('replace', { binaryData: change.data, metadata, ifVersion }, { path });
    const { set, unset, mustExist } = change;
    if (Object.keys(set).length === 0 && unset.length === 1)
      return ask('deleteKey', undefined, { path, key: unset[0], ifVersion });
    return ask('merge', { binaryData: set, unset, mustExist, metadata, ifVersion }, { path });
  }

  return {
    read: (path, version) => ask('read', undefined, { path, version }),
    list: () => ask('list', undefined),
    history: async (path) => (await ask('history', undefined, { path })).revisions,
    write,
    usage: (path) => ask('usage', undefined, { path }),
    access: () => ask('access', undefined),
    tokens: () => ask('pool', undefined),
    rescan: (force) => ask('rescan', { force }),
    changeMembers: (change, serial, force) => ask(change === 'use' ? 'usePool' : `${change}Member`, { serial, force }),
    revoke: (serial) => ask('revokeMember', { serial }),
    resealValue: (input) => ask('resealValue', input),
    takeOverUpstream: () => ask('takeOverUpstream', {}),
    retryPin: (serial, lastTry) => ask('retryPin', { serial, lastTry }),
    unblockPin: (serial, soPin) => ask('unblockPin', { serial, soPin }),
    changePin: (from, to) => ask('changePin', { old_pin: from, new_pin: to }),
    exportIdentities: (recipients) => ask('exportIdentities', { recipients }),
    adoptIdentities: (sealed) => ask('adoptIdentities', { sealed, identities: [] }),
    backupKey: (input) => ask('backupKey', input),
    noteBackup: () => ask('noteBackup', {}),
    restoreNewest: (saved) => ask('restoreNewest', saved),
    restoreEarlier: (saved) => ask('restoreEarlier', saved),
    noteRestore: (note) => ask('noteRestore', note),
    acceptPool: () => ask('acceptPool', {}),
    close: async () => close(),
  };
}
