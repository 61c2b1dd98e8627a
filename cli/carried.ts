// Where the labels and annotations of a Secret go, when an HSMSecret takes its place in Git.
import { isAmong, STEERING, TRACKING } from '../api/kube/tracking.ts';
import { GROUP } from '../api/names.ts';

type Strings = Record<string, string>;
export type Marks = Partial<Record<'labels' | 'annotations', Strings | null>>;

/** Copies of the manifest, which hold the values in clear, and the marks of whatever managed the Secret. */
const isLeftBehind = (name: string): boolean =>
  /last-applied|original-configuration|^kapp\.k14s\.io\/|^controller-uid$/.test(name) ||
  /^(reconcile\.external-secrets\.io|external-secrets\.io|sealedsecrets\.bitnami\.com)\//.test(name) ||
  isAmong([...TRACKING, `${GROUP}/`, 'app.kubernetes.io/managed-by', 'helm.sh/chart'], name);

export const unlessEmpty = <T extends object>(object: T): T | undefined =>
  Object.values(object).some((value) => value !== undefined) ? object : undefined;

function those(
  { labels, annotations }: Marks,
  keep: (name: string) => boolean,
): Record<keyof Marks, Strings | undefined> {
  const kept = (map: Strings | null | undefined): Strings | undefined =>
    unlessEmpty(Object.fromEntries(Object.entries(map ?? {}).filter(([name]) => keep(name))));
  return { labels: kept(labels), annotations: kept(annotations) };
}

export const steeringOf = (marks: Marks): ReturnType<typeof those> => those(marks, (name) => isAmong(STEERING, name));

export const forTarget = (marks: Marks): ReturnType<typeof those> =>
  those(marks, (name) => !isAmong(STEERING, name) && !isLeftBehind(name));
