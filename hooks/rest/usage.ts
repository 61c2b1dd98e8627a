import { matcherOf } from '../../api/glob.ts';
import { type Source, sourcesOf } from '../../api/kinds/delivery.ts';
import type { HSMSecret } from '../../api/kinds/hsm-secret.ts';
import { readyOf } from '../../api/kinds/kind.ts';
import { isGranted } from '../providers/hsm/access.ts';
import type { Pools } from '../providers/hsm/pools.ts';
import type { Handlers } from './call.ts';

/** A caller sees the HSMSecrets of its own namespace. One in the HSMDevice's namespace sees all. */
export const usageHandlers = (pools: Pools, secrets: ReadonlyMap<string, HSMSecret>): Handlers<'usage'> => ({
  async usage({ caller, device, pool }) {
    const known = [...new Set(pool.state.view.members.flatMap(({ heads }) => [...heads.keys()]))];
    const pathsOf = ({ path, glob }: Source): string[] => (glob ? known.filter(matcherOf(glob)) : [path ?? []].flat());
    const visible = ({ metadata }: HSMSecret): boolean =>
      [metadata.namespace, device.metadata.namespace].includes(caller.namespace);
    const users = [...secrets.values()]
      .filter((secret) => visible(secret) && pools.find(secret.spec.deviceRef)?.device === device)
      .flatMap((secret) => {
        const { status: ready = 'Unknown', reason = 'New' } = readyOf(secret.status) ?? {};
        const { namespace, name } = secret.metadata;
        return sourcesOf(secret)
          .flatMap((source) => pathsOf(source))
          .map((path) => ({ path, namespace, name, ready, reason }));
      });
    return { users: users.filter(({ path }) => isGranted(device, caller.namespace, path, false)) };
  },
});
