// The part of External Secrets' API that has an equivalent. Any other field or value is refused by its name.
import * as z from 'zod';
import { LabelSelector } from '../../api/kinds/cluster-hsm-secret.ts';
import { Strings } from '../../api/kube/object.ts';
import { Marks, Metadata } from './conversion.ts';

const only = <const T extends string[]>(...values: T): z.ZodOptional<z.ZodLiteral<T[number]>> =>
  z.literal(values, `only ${values.join(', ')} can be converted`).optional();
const lacking = (advice: string): z.ZodOptional<z.ZodNever> => z.never(`it has no equivalent; ${advice}`).optional();

const StoreRef = z.object({ name: z.string().optional(), kind: z.string().optional() }).optional();
const SourceRef = z
  .strictObject({ storeRef: StoreRef, generatorRef: lacking('for a password or a UUID, use sources[].generate') })
  .optional();

const RemoteRef = z.strictObject({
  key: z.string(),
  property: z.string().optional(),
  version: lacking('the tokens number versions in their own way'),
  metadataPolicy: only('None'),
  conversionStrategy: only('Default'),
  decodingStrategy: only('None', 'Base64', 'Base64URL'),
  nullBytePolicy: only('Ignore'),
});
export type RemoteRef = z.infer<typeof RemoteRef>;

const TemplateFrom = z.strictObject({
  configMap: z
    .strictObject({
      name: z.string(),
      items: z.array(z.strictObject({ key: z.string(), templateAs: only('Values', 'KeysAndValues') })),
    })
    .optional(),
  secret: lacking('move the template to a ConfigMap'),
  literal: z.string().optional(),
  target: only('Data', 'data'),
  valuesDecodingStrategy: only('None'),
});

const Untemplated = z.record(
  z.string(),
  z.string().regex(/^(?![^]*\{\{)/, 'a label or annotation cannot be a template'),
);

const Template = z.strictObject({
  type: z.string().optional(),
  engineVersion: only('v2'),
  metadata: z.strictObject({ labels: Untemplated.nullish(), annotations: Untemplated.nullish() }).nullish(),
  mergePolicy: only('Replace', 'Merge'),
  data: Strings.nullish(),
  templateFrom: z.array(TemplateFrom).nullish(),
});

const Rewrite = z.strictObject({ regexp: z.strictObject({ source: z.string(), target: z.string() }).optional() });

export const ExternalSpec = z.strictObject({
  secretStoreRef: StoreRef,
  refreshPolicy: only('Periodic', 'OnChange', 'CreatedOnce'),
  refreshInterval: z.coerce.string().optional(),
  target: z
    .strictObject({
      name: z.string().optional(),
      creationPolicy: only('Owner', 'Orphan', 'Merge'),
      deletionPolicy: only('Retain', 'Delete', 'Merge'),
      immutable: z.boolean().optional(),
      template: Template.nullish(),
    })
    .nullish(),
  data: z.array(z.strictObject({ secretKey: z.string(), remoteRef: RemoteRef, sourceRef: SourceRef })).nullish(),
  dataFrom: z
    .array(
      z.strictObject({
        extract: RemoteRef.optional(),
        find: lacking('name each secret, or use sources[].glob'),
        rewrite: z.array(Rewrite).nullish(),
        sourceRef: SourceRef,
      }),
    )
    .nullish(),
});
export type ExternalSpec = z.infer<typeof ExternalSpec>;

const apiVersion = z.literal(
  ['external-secrets.io/v1', 'external-secrets.io/v1beta1'],
  'only v1 and v1beta1 can be converted',
);

export const ExternalSecret = z.object({ apiVersion, metadata: Metadata, spec: ExternalSpec });

export const ClusterExternalSecret = z.object({
  apiVersion,
  metadata: Metadata,
  spec: z.strictObject({
    externalSecretSpec: ExternalSpec,
    externalSecretName: z.string().optional(),
    externalSecretMetadata: Marks.optional(),
    namespaceSelector: LabelSelector.optional(),
    namespaceSelectors: z.array(LabelSelector).optional(),
    namespaces: z.array(z.string()).optional(),
    refreshTime: z.unknown().optional(),
  }),
});

export const PushSecret = z.object({
  kind: z.literal('PushSecret'),
  metadata: Metadata,
  spec: z.object({
    selector: z.object({ secret: z.object({ name: z.string() }) }),
    data: z.array(z.object({ match: z.object({ remoteRef: z.object({ remoteKey: z.string() }) }) })).min(1),
  }),
});
