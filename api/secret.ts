import * as z from 'zod';

export const LIMITS = {
  pathLength: 256,
  keyLength: 253,
  keys: 1024,
  /** Kubernetes' own limit for a Secret's values. */
  valueBytes: 1024 * 1024,
  /** Kubernetes stores each name twice more, and etcd takes 1.5 MiB. A merge also lists them in an annotation. */
  keyBytes: 128 * 1024,
  metadataBytes: 8192,
} as const;

/** Written without look-ahead, so that the API server's regular expressions can apply it too. */
const SEGMENT = '(\\.{0,2}[A-Za-z0-9_-]|\\.{3})[A-Za-z0-9._-]*';
const PATH_PATTERN = new RegExp(`^${SEGMENT}(/${SEGMENT})*$`);

export const Path = z
  .string()
  .max(LIMITS.pathLength, { error: `a path has at most ${LIMITS.pathLength} characters`, abort: true })
  .regex(
    PATH_PATTERN,
    'a path is names of letters, digits, ".", "_" and "-" between single slashes; "." and ".." are not names',
  );

export const TargetKey = z
  .string()
  .max(LIMITS.keyLength, `a key has at most ${LIMITS.keyLength} characters`)
  .regex(/^[A-Za-z0-9._-]+$/, 'a key is letters, digits, ".", "_" and "-"')
  .refine((key) => key !== '.' && !key.startsWith('..'), 'a key cannot be "." or start with ".."');

/** Agents of the first release would drop that key from a record that they mirror. */
export const Key = TargetKey.refine((key) => key !== '__proto__', 'a key cannot be "__proto__"');

const Base64 = z.string().refine((text) => Buffer.from(text, 'base64').toString('base64') === text, 'not base64');

/** Keys and their values in base64, as a Kubernetes Secret has them. */
export type SecretData = Record<string, string>;

export const sizeOf = (data: SecretData): number =>
  Object.values(data).reduce((sum, value) => sum + Buffer.byteLength(value, 'base64'), 0);

/** A map by secret key. zod drops a `__proto__` member silently, so that one is refused beforehand. */
export function byKey(value: z.ZodString): z.ZodType<Record<string, string>> {
  return z
    .unknown()
    .refine((map) => !(map instanceof Object && Object.hasOwn(map, '__proto__')), 'a key cannot be "__proto__"')
    .meta({ type: 'object', additionalProperties: { type: 'string' } })
    .pipe(z.record(Key, value));
}

export function excessOf(data: SecretData): string | undefined {
  if (Object.keys(data).length > LIMITS.keys) return `a secret has at most ${LIMITS.keys} keys`;
  return sizeOf(data) > LIMITS.valueBytes ? "a secret's values are at most 1 MiB in all" : undefined;
}

export const SecretData = byKey(Base64).superRefine((data, context) => {
  const excess = excessOf(data);
  if (excess) context.addIssue(excess);
});

/** Only for a write: a secret that is stored already may have more. */
export const NewKeys = z
  .array(z.string())
  .refine(
    (keys) => keys.join('').length <= LIMITS.keyBytes,
    "a secret's keys are at most 128 KiB in all; shorten them",
  );

export const Metadata = z.object({
  description: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  format: z.string().optional(),
  dataType: z.string().optional(),
  createdAt: z.string().optional(),
  source: z.string().optional(),
  /** By key, when `rotateEvery` last made its value. */
  generatedAt: z.record(z.string(), z.string()).optional(),
});
export type Metadata = z.infer<typeof Metadata>;

export const NewMetadata = Metadata.refine(
  (metadata) => Buffer.byteLength(JSON.stringify(metadata)) <= LIMITS.metadataBytes,
  `metadata is at most ${LIMITS.metadataBytes} bytes as JSON`,
);

export const sortedEntries = (map: Record<string, string>): [string, string][] =>
  Object.entries(map).toSorted(([a], [b]) => (a < b ? -1 : 1));
