// cp and mv. A secret is deleted only after its copy has been acknowledged, and only at the version that was copied.
import { isDeepStrictEqual } from 'node:util';
import { Fault, parse } from '../../api/fault.ts';
import { Path } from '../../api/secret.ts';
import type { SecretReply } from '../../api/wire/rest.ts';
import { type Pool, readIfPresent } from '../backend/pool.ts';
import { withPool } from '../backend/with-pool.ts';
import { print, warn } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { linesOf } from './usage.ts';

export interface Copying {
  move: boolean;
  overwrite: boolean;
  dryRun: boolean;
}

interface Pair {
  from: string;
  to: string;
}

const NO_MAJORITY = 'too few tokens are present to be sure of the newest values; see `kubectl hsm pool`';

/** A source is a folder if it ends in a slash, or if no secret has that path. */
function pairsOf(paths: string[], source: string, target: string): Pair[] {
  const [from = '', to = ''] = [source, target].map((each) => parse(Path, each.replace(/\/$/, ''), `"${each}"`));
  const pairs = paths.includes(source)
    ? [{ from, to: target.endsWith('/') ? target + from.slice(from.lastIndexOf('/') + 1) : to }]
    : paths
        .filter((path) => path.startsWith(`${from}/`))
        .map((path) => ({ from: path, to: to + path.slice(from.length) }));
  const sources = new Set(pairs.map((pair) => pair.from));
  for (const pair of pairs) {
    parse(Path, pair.to, `"${pair.to}"`);
    if (sources.has(pair.to)) throw new Fault('InvalidInput', `"${pair.to}" would be both copied and replaced`);
  }
  return pairs;
}

const store = (
  pool: Pool,
  path: string,
  { data, metadata }: SecretReply,
  ifVersion: number | undefined,
): Promise<unknown> => pool.write({ path, change: { kind: 'replace', data, metadata }, ifVersion });

/** Reads both ends. A target that has the same values is an earlier run's work, so a run can be repeated. */
async function examine(pool: Pool, { from, to }: Pair, overwrite: boolean): Promise<[SecretReply, number | undefined]> {
  const [secret, held] = [await pool.read(from), await readIfPresent(pool, to)];
  if (!secret.quorate) throw new Fault('NoQuorum', NO_MAJORITY);
  if (held && !overwrite && !isDeepStrictEqual(held.data, secret.data))
    throw new Fault('Conflict', `"${to}" exists, with other values; --overwrite replaces it`);
  // Upstream's layout has the version 0, which as a precondition means "absent".
  return [secret, held ? held.version || undefined : 0];
}

async function carry(pool: Pool, pair: Pair, { move, overwrite }: Copying): Promise<void> {
  const [secret, ifVersion] = await examine(pool, pair, overwrite);
  await store(pool, pair.to, secret, ifVersion);
  if (!move) return;
  await pool.write({ path: pair.from, change: { kind: 'delete' }, ifVersion: secret.version || undefined });
  // Someone may have moved it the other way at the same moment.
  if (!(await readIfPresent(pool, pair.to))) await store(pool, pair.to, secret, 0);
}

export function copy(globals: Globals, source: string, target: string, options: Copying): Promise<void> {
  const { move, overwrite, dryRun } = options;
  return withPool(globals, async (pool) => {
    const { secrets, quorate } = await pool.list();
    if (!quorate) throw new Fault('NoQuorum', NO_MAJORITY);
    const pairs = pairsOf(secrets, source, target);
    if (pairs.length === 0) {
      // A read tells a path that is denied from one that is absent.
      await readIfPresent(pool, source.replace(/\/?$/, source.endsWith('/') ? '/-' : ''));
      throw new Fault('PathNotFound', `there is no secret at or under "${source}"`);
    }
    for (const pair of pairs) await examine(pool, pair, overwrite);
    // Once a path is deleted, no glob matches it.
    const usage = move ? await pool.usage(secrets.includes(source) ? source : source.replace(/\/?$/, '/')) : undefined;
    for (const pair of dryRun ? [] : pairs) {
      await carry(pool, pair, options).catch((error: unknown) => {
        const { reason, message } = Fault.from(error);
        throw new Fault(reason, `it stopped at "${pair.from}", has lost nothing, and can be run again: ${message}`);
      });
    }
    const did = `${dryRun ? 'would be' : 'is'} ${move ? 'moved' : 'copied'} to`;
    await print(
      globals,
      { dryRun, paths: pairs, ...usage },
      pairs.map(({ from, to }) => `${from} ${did} ${to}`).join('\n'),
    );
    const users = usage ? linesOf(usage) : [];
    if (users.length > 0) warn(['these still name the old path; change them:', ...users].join('\n'));
  });
}
