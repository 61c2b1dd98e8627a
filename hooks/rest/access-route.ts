import { matcherOf } from '../../api/glob.ts';
import { Path } from '../../api/secret.ts';
import type { Handlers } from './call.ts';
import type { Reach, Rights } from './rights.ts';

function writableBy({ isWhole, namespaces, device }: Reach): string[] {
  const grants = (device.spec.access ?? []).filter(
    (grant) => grant.write && grant.namespaces.some((glob) => namespaces.some(matcherOf(glob))),
  );
  return isWhole ? ['**'] : [...new Set(grants.flatMap(({ paths }) => paths))];
}

/** For a page that offers only what its user may do. */
export const accessHandlers = (rights: Rights): Handlers<'access'> => ({
  async access({ caller, reach, device, query }) {
    const { data: path } = Path.safeParse(query['path']);
    const updating = await rights(caller, 'update', device);
    const has = async (right: 'get' | 'delete', at: string): Promise<boolean> =>
      (await rights(caller, right, device)).namespaceFor(at) !== undefined;
    const may =
      path === undefined
        ? undefined
        : {
            get: await has('get', path),
            update: updating.namespaceFor(path) !== undefined,
            delete: await has('delete', path),
          };
    return { user: caller.username, namespaces: reach.namespaces, writable: writableBy(updating), may };
  },
});
