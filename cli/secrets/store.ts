import type { Manifest } from '../../api/kube/object.ts';
import type { SecretData } from '../../api/secret.ts';
import type { Change } from '../../api/wire/agent.ts';
import type { WriteReply } from '../../api/wire/rest.ts';
import { printManifests } from '../manifest.ts';
import { counted, print } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Globals } from '../plugin.ts';
import { readIfPresent } from '../backend/pool.ts';

/** What a write does to each key. It shows no value. */
function differences(before: SecretData, given: SecretData, replace: boolean): Record<string, string> {
  const verdictOf = (key: string): string => {
    if (!Object.hasOwn(given, key)) return replace ? 'removed' : 'unchanged';
    if (!Object.hasOwn(before, key)) return 'added';
    return before[key] === given[key] ? 'unchanged' : 'changed';
  };
  return Object.fromEntries(
    Object.keys({ ...before, ...given })
      .toSorted()
      .map((key) => [key, verdictOf(key)]),
  );
}

export const describeWrite = ({ path, changed, version, keys }: WriteReply, did: string): string =>
  `${path} ${changed ? did : 'is unchanged'}: version ${version}, ${counted(keys, 'key')}`;

export interface Storing {
  replace: boolean;
  mustExist?: boolean;
  dryRun: boolean;
  diff?: boolean;
  description?: string;
  ifVersion?: number;
}

/** Writes values, or shows what that would change. With a manifest, only that goes to standard output. */
export function store(
  globals: Globals,
  path: string,
  data: SecretData,
  options: Storing,
  manifest?: Manifest,
): Promise<void> {
  const { replace, mustExist = false, dryRun, diff, description, ifVersion } = options;
  const metadata = description === undefined ? undefined : { description };
  const change: Change = replace
    ? { kind: 'replace', data, metadata }
    : { kind: 'merge', set: data, unset: [], mustExist, metadata };
  return withPool(globals, async (pool) => {
    const before = dryRun || diff ? await (mustExist ? pool.read(path) : readIfPresent(pool, path)) : undefined;
    const keys = dryRun || diff ? differences(before?.data ?? {}, data, replace) : {};
    const reply = dryRun ? undefined : await pool.write({ path, change, ifVersion });
    const lines = Object.entries(keys).map(([key, verdict]) => `${verdict.padEnd(9)} ${key}`);
    const text = [...lines, reply ? describeWrite(reply, 'is stored') : 'Nothing was written.'].join('\n');
    if (manifest) console.error(text);
    await (manifest ? printManifests(globals, [manifest]) : print(globals, reply ?? { path, dryRun, keys }, text));
  });
}
