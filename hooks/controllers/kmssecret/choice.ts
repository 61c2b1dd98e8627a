// Whether a target that already has data takes what the server lists now.
import { Fault } from '../../../api/fault.ts';
import type { KMSSecret } from '../../../api/kinds/kms-secret.ts';
import { keyOf } from '../../../api/names.ts';
import type { Snapshot } from '../../delivery/snapshot.ts';
import { dataPatch, type FoundTarget, isEmpty, placeKey } from '../../delivery/target.ts';
import { quoted } from '../../providers/infisical/entries.ts';
import type { doubtOf, Listing } from '../../providers/infisical/listing.ts';
import { type InfisicalReading, snapshotOf } from '../../providers/infisical/provider.ts';
import type { Verdict } from '../../runtime/conditions.ts';
import type { KmsShape } from './targets.ts';

export type Doubt = ReturnType<typeof doubtOf>;

export interface Choice {
  /** Absent until the server has been asked about the keys that it no longer lists. */
  shape?: KmsShape | Fault;
  /** It keeps its data, since keys are missing that are not known to be deleted. */
  heldBack?: true;
  firstImportWins?: true | undefined;
}

const UNEXPLAINED = new Fault('PathNotFound', "the server lists no keys; check secretsScope and the identity's role");

/** `build` gives the target's shape from a snapshot, by default the reading's. */
export function choose(
  { status }: KMSSecret,
  { at, found }: Pick<FoundTarget, 'at' | 'found'>,
  { listing }: InfisicalReading,
  doubt: Doubt,
  build: (snapshot?: Snapshot) => KmsShape | Fault,
): Choice {
  const isHeld = (shape: KmsShape | Fault): boolean =>
    !(shape instanceof Fault) && !!found && isEmpty(dataPatch(found, shape.data, Object.keys(found.data)));
  const usual = build();
  if (!found || !listing || isHeld(usual)) return { shape: usual };

  // Hanzo's operator lets the first import win, and so did ours before it wrote `listed`. A takeover changes no value.
  const inherited =
    !status?.listed || status.targets?.some((each) => each.firstImportWins && placeKey(each) === placeKey(at));
  const earlier = inherited && listing.firstImportEntries && build(snapshotOf(listing.firstImportEntries));
  const differs =
    earlier && !(earlier instanceof Fault) && (usual instanceof Fault || earlier.checksum !== usual.checksum);
  const choice: Choice = differs ? { shape: earlier, firstImportWins: true } : { shape: usual };
  if (differs && isHeld(earlier)) return choice;

  const emptied =
    !status?.listed &&
    listing.entries.length === 0 &&
    Object.keys(found.data).some((key) => usual instanceof Fault || !Object.hasOwn(usual.data, key));
  const cause = emptied ? UNEXPLAINED : doubt;
  if (!cause) return choice;
  if (cause === 'unasked') return { heldBack: true };
  const message = `${cause.message}, or delete ${at.kind} ${keyOf(at)} to have it written from what is listed`;
  return { shape: new Fault(cause.reason, message), heldBack: true };
}

/** The condition for a key that has two values, if the one that a target has is not known to be the server's choice. */
export function clashOf(listing: Listing | undefined, choices: Choice[]): Verdict | undefined {
  if (choices.some(({ firstImportWins }) => firstImportWins)) {
    const { key = '' } =
      listing?.entries.find(({ value }, at) => value !== listing.firstImportEntries?.[at]?.value) ?? {};
    const cause = `two imports have ${key ? quoted(key) : 'one key'}, and a target still takes the first while the server takes the last`;
    return {
      status: 'True',
      reason: 'FirstImportKept',
      message: `${cause}; remove one, or delete the target to have it written with the last`,
    };
  }
  if (listing?.ambiguousKey === undefined) return undefined;
  const cause = `${quoted(listing.ambiguousKey)} has different values in two folders, and the last that the server lists is used`;
  return { status: 'True', reason: 'AmbiguousKey', message: `${cause}; rename one, or narrow the scope` };
}
