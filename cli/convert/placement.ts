// Decides which path each recovered value belongs at. A Secret that reads several paths does not show which gave a key.
import type { Source } from '../../api/kinds/delivery.ts';
import type { SecretData } from '../../api/secret.ts';
import { rewritten } from '../../hooks/entry/render.ts';

/** One Secret's sources, and the values that they gave, by their final names. */
export interface Sighting {
  sources: Source[];
  values: SecretData;
  /** It delivers only what its templates print, so a further key at one of its paths changes nothing. */
  isTemplated: boolean;
}

interface Spot {
  path: string;
  key: string;
  value: string;
  /** For a source that spreads `key`: the member of its map. */
  member?: string | undefined;
}

export interface Placement {
  /** By path, the keys to add. A key that is stored is never changed. */
  additions: Map<string, SecretData>;
  /** Each `PATH#KEY` that could as well be at another path. */
  guesses: string[];
}

/** A key that the source's rewrites turn into `name`. Rewrites mostly add to a key, so its parts are tried. */
function keyBehind({ rewrite }: Source, name: string): string | undefined {
  const cuts = Array.from({ length: rewrite ? name.length - 1 : 0 }, (_, at) => at + 1);
  const parts = [name, ...cuts.flatMap((cut) => [name.slice(cut), name.slice(0, -cut)])];
  return parts[rewritten(parts, rewrite).indexOf(name)];
}

/** Where the value could have come from. A source that names the key, or rewrites one to it, rules out the rest. */
function spotsFor(sources: Source[], name: string, value: string): Spot[] {
  const spots = sources.flatMap((source) => {
    const { path = '', keys, rename, decode, spread } = source;
    const key = keys && !spread ? keys.find((each) => (rename?.[each] ?? each) === name) : keyBehind(source, name);
    if (key === undefined) return [];
    const spot = spread ? { key: spread[0] ?? '', member: key } : { key };
    const rank = keys && !spread ? 2 : Number(key !== name);
    return { path, ...spot, value: (decode?.[key] ?? decode?.['*']) ? btoa(value) : value, rank };
  });
  const best = Math.max(...spots.map(({ rank }) => rank));
  return spots.filter(({ rank }) => rank === best);
}

const idOf = ({ path, key, member, value }: Spot): string => JSON.stringify([path, key, member, value]);

/**
 * A value goes where it is known to be: stored already, seen through a single source, or seen by every Secret that reads
 * that path. Otherwise it goes to the path with the fewest readers, so that no namespace gets a value that it had not.
 */
export function place(sightings: Sighting[], stored: ReadonlyMap<string, SecretData>): Placement {
  const choices = sightings.flatMap(({ sources, values }) =>
    Object.entries(values).map(([name, value]) => spotsFor(sources, name, value)),
  );
  const readersOf = (path: string): Sighting[] =>
    sightings.filter(({ sources }) => sources.some((source) => source.path === path));
  const seen = new Map<string, number>();
  for (const id of choices.flatMap((spots) => [...new Set(spots.map(idOf))])) seen.set(id, (seen.get(id) ?? 0) + 1);

  const additions = new Map<string, SecretData>();
  const members = new Map<string, Record<string, string>>();
  const guesses: string[] = [];
  const heldAt = ({ path, key }: Spot): string | undefined =>
    new Map(Object.entries({ ...additions.get(path), ...stored.get(path) })).get(key);
  function add({ path, key, value, member }: Spot): void {
    const id = `${path}#${key}`;
    if (member !== undefined)
      members.set(id, { ...members.get(id), [member]: Buffer.from(value, 'base64').toString() });
    const whole = member === undefined ? value : Buffer.from(JSON.stringify(members.get(id))).toString('base64');
    if (!Object.hasOwn(stored.get(path) ?? {}, key)) additions.set(path, { ...additions.get(path), [key]: whole });
  }

  for (const spots of choices.toSorted((a, b) => a.length - b.length)) {
    if (spots.some((spot) => heldAt(spot) === spot.value)) continue;
    const free = spots.filter((spot) => spot.member !== undefined || heldAt(spot) === undefined);
    const readers = ({ path }: Spot): number => readersOf(path).length;
    const shared = free.find((spot) => readers(spot) > 1 && seen.get(idOf(spot)) === readers(spot));
    const spot = shared ?? free.toSorted((a, b) => readers(a) - readers(b))[0];
    if (spot) add(spot);
    if (spot && !shared && new Set(spots.map(({ path }) => path)).size > 1) guesses.push(`${spot.path}#${spot.key}`);
  }
  // A path that is read must exist, even if every key that it gave has gone to another.
  const paths = new Set(sightings.flatMap(({ sources }) => sources.flatMap(({ path }) => path ?? [])));
  for (const path of paths) {
    if (stored.has(path) || additions.has(path) || !readersOf(path).every(({ isTemplated }) => isTemplated)) continue;
    add({ path, key: 'unused', value: '' });
    guesses.push(`${path}#unused`);
  }
  return { additions, guesses };
}
