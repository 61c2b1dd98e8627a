import { z } from 'zod';
import { Metadata, Path } from '../secret.ts';

export const MAX_BACKUP_BYTES = 64 * 1024 * 1024;
/** A secret counts as seven, and one more for each key. */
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

/** What a backup holds, after the envelope's first line. */
export const Backup = z.object({
  format: z.literal(1, 'this backup was written by a newer release'),
  createdAt: z.string(),
  secrets: listOf(
    z.object({
      path: Path,
      version: z.int(),
      writtenAt: z.string(),
      metadata: Metadata.extend({ labels: mapOf(z.string()).optional() }),
      data: mapOf(z.base64()),
    }),
  ),
  /** The pool's identities, in an envelope of their own to the same recipients, in base64. */
  identities: z.string().optional(),
});
export type Backup = z.infer<typeof Backup>;
