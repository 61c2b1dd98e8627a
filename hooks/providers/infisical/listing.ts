// A list reply does not say what it leaves out. A folder that is gone looks empty, and so do keys that the identity may
// no longer read. Only a request for one key tells these from a deletion.
import { attempt, Fault } from '../../../api/fault.ts';
import type { KmsFolder, KmsScope } from '../../../api/kinds/kms-secret.ts';
import type { KmsList } from '../../../api/wire/kms.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { outlastingQuota, STALL_MS } from '../access/quota.ts';
import type { KeyPlace, KmsClient } from './client.ts';
import { ambiguousKeyOf, entriesOf, type Entry, foldersOf, quoted } from './entries.ts';

/** Asked for only to hear whether its folder exists. */
const NO_KEY = 'HSM_SECRETS_NO_SUCH_KEY';

interface Contents {
  entries: Entry[];
  /** The entries if the first import won, where that makes a difference. */
  firstImportEntries: Entry[] | undefined;
  ambiguousKey: string | undefined;
  folders: KmsFolder[];
  hasImports: boolean;
  etag: string | undefined;
}

export interface Listing extends Contents {
  /** By `idOf`, what became of keys that were listed before. A fault means that a key may still exist. */
  absences: Record<string, 'deleted' | Fault>;
}

type Origin = KeyPlace & Pick<KmsFolder, 'imported'>;

const idOf = ({ environment, path, key, imported }: Origin): string =>
  JSON.stringify([environment, path, key, imported]);
const originsIn = (folders: KmsFolder[]): Map<string, Origin> =>
  new Map(folders.flatMap(({ keys, ...folder }) => keys.map((key) => [idOf({ ...folder, key }), { ...folder, key }])));

function missingFrom(now: KmsFolder[], before: KmsFolder[]): [string, Origin][] {
  const listed = originsIn(now);
  return [...originsIn(before)].filter(([id]) => !listed.has(id));
}

/** Why the keys that `listing` has lost since `before` are not known to be deleted. */
export function doubtOf({ folders, absences }: Listing, before: KmsFolder[]): Fault | 'unasked' | undefined {
  const answers = missingFrom(folders, before).map(([id]) => absences[id]);
  return answers.includes(undefined) ? 'unasked' : answers.find((answer) => answer instanceof Fault);
}

function contentsOf(list: KmsList, scope: KmsScope, etag: string | undefined): Contents {
  const entries = entriesOf(list);
  const reversed = attempt(() => entriesOf({ ...list, imports: list.imports?.toReversed() }));
  return {
    entries,
    firstImportEntries:
      reversed instanceof Fault || fingerprintOf(reversed) === fingerprintOf(entries) ? undefined : reversed,
    ambiguousKey: scope.recursive ? ambiguousKeyOf(list) : undefined,
    folders: scope.secretName ? [] : foldersOf(list, scope),
    hasImports: Boolean(list.imports?.length),
    etag,
  };
}

async function requireFolder(client: KmsClient, scope: KmsScope): Promise<void> {
  const { envSlug: environment, secretsPath: path } = scope;
  const [answer, { origin }] = [await client.lookFor(scope, { environment, path, key: NO_KEY }), client.server];
  if (answer === 'no folder')
    throw new Fault('PathNotFound', `${origin} has no folder "${path}" in "${environment}"; check secretsScope`);
  if (answer === 'denied')
    throw new Fault(
      'PermissionDenied',
      `${origin} does not let the identity read "${path}" of "${environment}"; grant it there`,
    );
}

async function fetchAbsence(client: KmsClient, scope: KmsScope, origin: Origin): Promise<'deleted' | Fault> {
  const answer = await client.lookFor(scope, origin);
  const what = `${quoted(origin.key)} in ${quoted(origin.path)} of ${quoted(origin.environment)}`;
  // A service token's rights never change, and it reads imports that it could not ask for.
  if (answer === 'denied' && !client.usesServiceToken)
    return new Fault('PermissionDenied', `the identity may no longer read ${what}; grant it again`);
  // An import goes on naming a folder that has been renamed.
  if (answer === 'no folder' && origin.imported)
    return new Fault('PathNotFound', `the imported folder of ${what} is gone; import it by its new name`);
  // An imported key that still exists has had its import removed.
  if (answer === 'exists' && !origin.imported)
    return new Fault('SourceBehind', `the server has ${what}, and does not list it; wait for the next read`);
  return 'deleted';
}

/** Reads a scope, and asks about each key that the last read or `expected` has and this one lacks. */
export async function fetchListing(
  client: KmsClient,
  scope: KmsScope,
  last: Listing | undefined,
  expected: KmsFolder[],
): Promise<Listing> {
  const reply = await client.list(scope, last?.etag);
  const contents = reply ? contentsOf(reply.list, scope, reply.etag) : last;
  if (!contents) throw client.server.unexpected({ status: 304 }, 'list secrets');
  const patiently = outlastingQuota(STALL_MS);
  if (contents.entries.length === 0) await requireFolder(client, scope);

  // Answers stay while the same keys are listed, so that an idle scope gives the same result.
  const absences = fingerprintOf(contents.folders) === fingerprintOf(last?.folders) ? { ...last?.absences } : {};
  let inDoubt = false;
  for (const [id, origin] of missingFrom(contents.folders, [...(last?.folders ?? []), ...expected])) {
    // One key that is still in doubt is enough, so the others cost no call at each poll.
    if (!absences[id] || (absences[id] !== 'deleted' && !inDoubt))
      absences[id] = await patiently(() => fetchAbsence(client, scope, origin));
    inDoubt ||= absences[id] !== 'deleted';
  }
  return { ...contents, absences };
}
