import type { Content } from './replies.ts';

type Entries = Record<string, string>;

/** Each side's changes to `base`. Where both changed a name, mine wins and the name is reported. */
function mergeEntries(base: Entries, mine: Entries, theirs: Entries): { merged: Entries; clashes: string[] } {
  const at = (entries: Entries, name: string): string | undefined =>
    Object.hasOwn(entries, name) ? entries[name] : undefined;
  const merged: [string, string][] = [];
  const clashes: string[] = [];
  for (const name of new Set([...Object.keys(mine), ...Object.keys(theirs), ...Object.keys(base)])) {
    const [was, my, their] = [base, mine, theirs].map((entries) => at(entries, name));
    const value = my === was ? their : my;
    if (value !== undefined) merged.push([name, value]);
    if (my !== was && their !== was && my !== their) clashes.push(name);
  }
  return { merged: Object.fromEntries(merged), clashes };
}

const sorted = (entries: Entries = {}): [string, string][] =>
  Object.entries(entries).toSorted(([a], [b]) => (a < b ? -1 : 1));
const editable = ({ data, metadata }: Content): string =>
  JSON.stringify([sorted(data), sorted(metadata.labels), metadata.description]);

export const isSame = (a: Content, b: Content): boolean => editable(a) === editable(b);

/** Replays an edit of `base` on the version that someone else has written since. */
export function merge(base: Content, mine: Content, theirs: Content): { content: Content; clashes: string[] } {
  const part = (of: (content: Content) => Entries): ReturnType<typeof mergeEntries> =>
    mergeEntries(of(base), of(mine), of(theirs));
  const data = part((content) => content.data);
  const labels = part(({ metadata }) => metadata.labels ?? {});
  const about = part(({ metadata: { description } }): Entries => (description === undefined ? {} : { description }));
  return {
    content: {
      data: data.merged,
      metadata: {
        ...theirs.metadata,
        description: about.merged['description'],
        labels: Object.keys(labels.merged).length > 0 ? labels.merged : undefined,
      },
    },
    clashes: [
      ...data.clashes.map((key) => `key "${key}"`),
      ...labels.clashes.map((name) => `label "${name}"`),
      ...about.clashes.map(() => 'the description'),
    ],
  };
}
