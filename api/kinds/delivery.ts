// What every kind that delivers Secrets has in common.
import * as z from 'zod';
import { DURATION } from '../duration.ts';
import { Strings, StringsByKey } from '../kube/object.ts';
import { ANNOTATION } from '../names.ts';
import { Path } from '../secret.ts';
import { cel, commonStatus, Name, NameOrEmpty, Timestamp } from './kind.ts';

/** Kubernetes fills or trusts Secrets of these types, so writing one would hand out an identity. */
export const REFUSED_TYPES = ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token'];

/** The most paths that one object reads, its globs' matches included. */
export const MAX_PATHS = 256;

const PLAIN = '[A-Za-z0-9._/-]';

/** Matching takes longer with each wildcard, so there are at most three. */
const PathGlob = z
  .string()
  .min(1)
  .max(256)
  .regex(
    new RegExp(`^${PLAIN}*(\\*{1,2}${PLAIN}+){0,2}(\\*{1,2}${PLAIN}*)?$`),
    'a glob is a path with at most three wildcards',
  );

const Generator = z.object({
  type: z.enum(['password', 'bytes', 'uuid']).optional().describe('The default is `password`.'),
  length: z.int32().min(4).max(4096).optional().describe('The length, in characters or bytes. The default is 32.'),
  characters: z
    .string()
    .regex(/^[ -~]{2,256}$/)
    .optional()
    .describe("A password's alphabet. The default is letters and digits."),
  rotateEvery: z
    .string()
    .regex(DURATION, 'a duration is like 30d, 12h or 1h30m')
    .optional()
    .describe('Make a new value this often, such as `30d`. History keeps the old one.'),
});
export type Generator = z.infer<typeof Generator>;

/** What is taken from a source of any kind. */
export const selection = {
  optional: z
    .boolean()
    .optional()
    .describe('Skip a missing path or key. An outage or a denied path is still an error.'),
  keys: z.array(z.string()).optional().describe('Take only these keys.'),
  decode: z
    .record(z.string(), z.enum(['base64', 'hex']))
    .optional()
    .describe('Decode values from `base64` or `hex`, by key. `*` means every key.'),
  spread: z
    .array(z.string())
    .max(32)
    .optional()
    .describe('Keys whose value is a JSON or YAML map. Each is replaced by the members of its map.'),
  rename: StringsByKey.optional().describe('Rename keys, as `old: new`.'),
  rewrite: z
    .array(
      z.object({
        regexp: z.string().max(4096).describe('A regular expression in RE2 syntax.'),
        to: z.string().max(4096).describe('What replaces each match. `$1` is the first group.'),
      }),
    )
    .max(16)
    .optional()
    .describe('Rewrite each key with these rules, in order.'),
  prefix: z.string().optional().describe('A prefix for each key.'),
};

export const Source = z
  .object({
    path: Path.optional().describe('The path of one secret on the tokens.'),
    glob: PathGlob.optional().describe(
      'Read every secret whose path matches. `*` matches within one path segment, and `**` across segments.',
    ),
    sealed: Strings.optional().describe('Values from `kubectl hsm seal`, by key.'),
    version: z.int().min(1).optional().describe('Pin `path` to this version, for as long as history keeps it.'),
    generate: z
      .record(z.string(), Generator)
      .optional()
      .describe(
        'Keys to generate if `path` lacks them, as `key: {type, length, characters, rotateEvery}`. Needs a write grant.',
      ),
    ...selection,
    prefixWithPath: z
      .boolean()
      .optional()
      .describe(
        'Prefix each key with the matched part of its path: under `shop/flags/*`, key `k` of `shop/flags/a` becomes `a_k`.',
      ),
  })
  .meta(
    cel(
      {
        rule: '[has(self.path), has(self.glob), has(self.sealed)].exists_one(given, given)',
        message: 'give exactly one of path, glob and sealed',
      },
      {
        rule: 'has(self.path) || !(has(self.version) || has(self.generate))',
        message: 'version and generate need path',
      },
      { rule: '!(has(self.version) && has(self.generate))', message: 'a pinned version cannot be generated' },
    ),
  );
export type Source = z.infer<typeof Source>;

const TemplateSource = z
  .object({
    configMap: Name.optional().describe('A ConfigMap in this namespace. Each of its keys is a template for that key.'),
    keys: z.array(z.string()).optional().describe('Take only these keys of the ConfigMap.'),
    spread: z
      .boolean()
      .optional()
      .describe("Each of the ConfigMap's templates gives a JSON or YAML map, whose members are delivered."),
    text: z.string().optional().describe('One template that gives such a map.'),
  })
  .meta(cel({ rule: 'has(self.configMap) != has(self.text)', message: 'give configMap or text' }));

const Template = z
  .object({
    from: z
      .array(TemplateSource)
      .max(8)
      .optional()
      .describe('More templates. A later one overrides an earlier one, and `data` overrides them all.'),
    data: StringsByKey.optional().describe(
      "A Go template for each key of the target. `{{ .user }}` is the sources' key `user`.",
    ),
    includeAll: z
      .boolean()
      .optional()
      .describe("Also deliver the sources' keys. A templated key overrides one of the same name."),
  })
  .meta(cel({ rule: 'has(self.data) || has(self.from)', message: 'give data or from' }));

const Target = z
  .object({
    kind: z
      .enum(['Secret', 'ConfigMap'])
      .optional()
      .describe('`Secret`, the default, or `ConfigMap`. Far more accounts can read a ConfigMap.'),
    policy: z
      .enum(['Owned', 'Kept', 'Merged', 'Once'])
      .optional()
      .describe(
        'An `Owned` target, the default, is deleted with this object, and a `Kept` target is not. `Merged` adds keys to an existing object. `Once` creates the target, and leaves it to another controller.',
      ),
    onSourceDeleted: z
      .enum(['Keep', 'Delete'])
      .optional()
      .describe('Whether to `Keep`, the default, or `Delete` the target when a source path is deleted.'),
    immutable: z.boolean().optional().describe('Make the target immutable. Each change then deletes and recreates it.'),
    labels: Strings.optional().describe('Labels for the target.'),
    annotations: Strings.optional().describe('Annotations for the target.'),
  })
  .meta(
    cel({
      rule: "!(has(self.policy) && self.policy == 'Merged' && has(self.immutable) && self.immutable)",
      message: "someone else's object cannot be made immutable",
    }),
  );

export const SecretType = z
  .string()
  .max(253)
  .meta(
    cel({
      rule: `!(self in ${JSON.stringify(REFUSED_TYPES)})`,
      message: 'service-account and bootstrap tokens cannot be delivered',
    }),
  )
  .optional()
  .describe("The Secret's type. The default is `Opaque`. Changing it deletes and recreates the Secret.");

export const deliverySpec = {
  hsmPath: Path.optional().describe("The path of one secret, instead of `sources`. The default is this object's name."),
  sources: z
    .array(Source)
    .min(1)
    .max(32)
    .optional()
    .describe('Where to read values. If two sources have the same key, the later one wins.'),
  template: Template.optional().describe("Templates that compute the target's keys. By default every key is copied."),
  target: Target.optional().describe('The kind and lifecycle of the object to write. The default is an owned Secret.'),
  deviceRef: z
    .object({
      name: Name.describe("The HSMDevice's name."),
      namespace: Name.optional().describe(
        "The HSMDevice's namespace. Needed only if several HSMDevices have this name.",
      ),
    })
    .optional()
    .describe('The HSMDevice to use. The default is the only one, or the one annotated `hsm.j5t.io/default: "true"`.'),
  secretName: NameOrEmpty.optional().describe("The target's name. The default is this object's name."),
  secretType: SecretType,
  syncInterval: z
    .int32()
    .optional()
    .describe('Seconds between scans for changes that other programs make on the tokens. The default is 30.'),
};
export type DeliverySpec = z.infer<z.ZodObject<typeof deliverySpec>>;

export const PATH_OR_SOURCES = {
  rule: '!(has(self.hsmPath) && has(self.sources))',
  message: 'give hsmPath or sources, not both',
};

export const deliveryStatus = {
  ...commonStatus,
  syncStatus: z
    .enum(['InSync', 'OutOfSync', 'Pending', 'Error'])
    .optional()
    .describe('`InSync`, `OutOfSync`, `Pending` or `Error`.'),
  lastSyncTime: Timestamp.optional().describe('When the target last received new content.'),
  lastError: z.string().optional().describe("`Ready`'s message, while it is False."),
  hsmChecksum: z.string().optional().describe('A keyed digest of the data from the sources.'),
  secretChecksum: z.string().optional().describe('A keyed digest of the data that was delivered.'),
  version: z.int().optional().describe('The delivered version, if the source is a single path.'),
  revision: z.string().optional().describe('Internal: the delivered versions, so that older ones never replace them.'),
  observedSource: z.string().optional().describe('Internal: a fingerprint of the sources that this status describes.'),
  syncedGeneration: z.int().optional().describe('The generation that was last delivered in full.'),
  generated: z
    .array(z.string())
    .optional()
    .describe('The `generate` keys that have existed, as `PATH#KEY`. One that is deleted is not generated again.'),
  nextRotation: Timestamp.optional().describe('When the next key with `rotateEvery` is due.'),
  forceSync: z
    .string()
    .optional()
    .describe('The last value of the annotation `hsm.j5t.io/force-sync` that was acted on.'),
};
export type DeliveryStatus = z.infer<z.ZodObject<typeof deliveryStatus>>;

export const sourcesOf = ({ metadata, spec }: { metadata: { name: string }; spec: DeliverySpec }): Source[] =>
  spec.sources ?? [{ path: spec.hsmPath ?? metadata.name }];

/** The value of the force-sync annotation, until status records that it has been acted on. */
export function pendingForceSync({
  metadata,
  status,
}: {
  metadata: { annotations: Record<string, string> };
  status?: { forceSync?: string } | undefined;
}): string | undefined {
  const asked = metadata.annotations[ANNOTATION.forceSync];
  return asked === status?.forceSync ? undefined : asked;
}
