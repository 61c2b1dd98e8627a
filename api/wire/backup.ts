import * as z from 'zod';
import { Author } from '../record.ts';
import { Metadata, NewMetadata, Path, SecretData } from '../secret.ts';

/** The most that the route `backup/open` takes. */
export const MAX_BACKUP_BYTES = 64 * 1024 * 1024;
/** The longest text that JavaScript can hold is a little more. */
export const MAX_BACKUP_FILE_BYTES = 500 * 1024 * 1024;
/** A version counts as up to twelve, and one more for each key. */
export const MAX_BACKUP_VALUES = 1_000_000;

// zod goes on after a bad member, and keeps an issue for each. These two show it no more than the first.
const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.preprocess((list) => {
    const bad = Array.isArray(list) ? list.findIndex((each) => !item.safeParse(each).success) : -1;
    return Array.isArray(list) && bad >= 0 ? list.slice(0, bad + 1) : list;
  }, z.array(item));

const mapOf = (value: z.ZodType<string>): z.ZodType<Record<string, string>> =>
  z.preprocess(
    (map) => {
      if (!(map instanceof Object) || Array.isArray(map)) return map;
      // zod passes over `__proto__`, so a map of that alone would be taken for an empty one.
      const bad = Object.keys(map).find(
        (key) => key !== '__proto__' && !value.safeParse(Reflect.get(map, key)).success,
      );
      return bad === undefined ? map : { [bad]: Reflect.get(map, bad) };
    },
    z.record(z.string(), value),
  );

const SavedVersion = z.object({
  version: z.int(),
  writtenAt: z.string(),
  author: Author.optional(),
  metadata: Metadata.extend({ labels: mapOf(z.string()).optional(), generatedAt: mapOf(z.string()).optional() }),
  data: mapOf(z.base64()),
});
export type SavedVersion = z.infer<typeof SavedVersion>;

/** What a backup holds, after the envelope's first line. Format 1 has no `pool`, `partial` or `earlier`. */
export const Backup = z.object({
  format: z.literal([1, 2], 'this backup was written by a newer release'),
  createdAt: z.string(),
  /** The id of the pool that it was read from. A token that has never been in one has none. */
  pool: z.string().max(64).optional(),
  /** Why it may be old or short. */
  partial: z.string().optional(),
  secrets: listOf(z.object({ path: Path, ...SavedVersion.shape, earlier: listOf(SavedVersion).optional() })),
  /** The pool's identities, in an envelope of their own to the same recipients, in base64. */
  identities: z.string().optional(),
});
export type Backup = z.infer<typeof Backup>;

/** One version on its way back to a pool. */
export const RestoredVersion = z.object({
  path: Path,
  /** Far enough below the largest safe integer for every later write. */
  version: z.int().min(0).max(1e15),
  writtenAt: z.string().max(64),
  author: Author.optional(),
  metadata: NewMetadata,
  data: SecretData.refine((data) => Object.keys(data).length > 0, 'a secret needs at least one key'),
});

/** A version that a target holds and the pool lacks. `data` is there if it was asked for, and could be read back. */
export const LastCopy = z.object({
  path: z.string(),
  version: z.int(),
  holder: z.string(),
  data: z.record(z.string(), z.string()).optional(),
});
export type LastCopy = z.infer<typeof LastCopy>;

export const RestoreNote = z.object({ pool: Backup.shape.pool, dryRun: z.boolean(), withData: z.boolean() });
export type RestoreNote = z.infer<typeof RestoreNote>;

/** `held` says why targets still wait, if the backup is not of the pool that they follow. */
export const RestoreReply = z.object({ lastCopies: z.array(LastCopy), held: z.string().optional() });
export type RestoreReply = z.infer<typeof RestoreReply>;
