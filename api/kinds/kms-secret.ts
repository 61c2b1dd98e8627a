// The original's Go client writes every block that is unset, with empty strings in it. So "" means unset throughout.
import * as z from 'zod';
import { Strings, StringsByKey } from '../kube/object.ts';
import { KMS_SECRETS } from '../kube/resource.ts';
import { Path } from '../secret.ts';
import { deliverySpec, SecretType } from './delivery.ts';
import { cel, type Kind, NameOrEmpty, objectOf, READY_COLUMNS, Timestamp } from './kind.ts';
import { polledStatus } from './polled.ts';

const MOST_TARGETS = 100;

const secretName = NameOrEmpty.describe("The Secret's name.");
const secretNamespace = NameOrEmpty.describe(
  "The namespace. If it is not this object's, that Namespace needs a consent annotation.",
);
const Ref = z.object({ secretName, secretNamespace });

const CredentialRef = z
  .object({
    secretName: secretName.optional(),
    secretNamespace: secretNamespace.optional(),
    hsmPath: Path.optional().describe('Read the same keys from this path on the tokens, instead of a Secret.'),
    deviceRef: deliverySpec.deviceRef,
  })
  .meta(
    cel({
      rule: 'has(self.hsmPath) ? !has(self.secretName) : has(self.secretName) && has(self.secretNamespace)',
      message: 'give secretName and secretNamespace, or hsmPath',
    }),
  );
export type CredentialRef = z.infer<typeof CredentialRef>;

const folder = {
  envSlug: z.string().describe('The environment.'),
  secretsPath: z.string().describe('The folder. Empty means `/`.'),
  recursive: z.boolean().optional().describe('Include subfolders.'),
};

const Scope = z
  .object({
    ...folder,
    projectId: z.string().optional().describe("The project's id."),
    projectSlug: z.string().optional().describe("The project's slug, instead of `projectId`."),
    secretName: z.string().optional().describe('Read only this key. Cannot be combined with `recursive`.'),
  })
  .describe('The project, environment and folder to read.');
export type KmsScope = z.infer<typeof Scope>;

const identity = { identityId: z.string().describe("The machine identity's id."), secretsScope: Scope };

const Authentication = z.object({
  serviceToken: z
    .object({
      serviceTokenSecretReference: CredentialRef.describe('Where the service token is, under the key `kmsToken`.'),
      secretsScope: z.object(folder).describe("The environment and folder to read, in the service token's project."),
    })
    .optional()
    .describe('Log in with a service token. Takes precedence over every other method.'),
  serviceAccount: z
    .object({
      serviceAccountSecretReference: Ref.describe('Unused.'),
      projectId: z.string().describe('Unused.'),
      environmentName: z.string().describe('Unused.'),
    })
    .optional()
    .describe('Unsupported: servers have dropped this method.'),
  universalAuth: z
    .object({
      credentialsRef: CredentialRef.describe('Where the keys `clientId` and `clientSecret` are.'),
      secretsScope: Scope,
    })
    .optional()
    .describe('Log in with a client id and secret.'),
  kubernetesAuth: z
    .object({
      ...identity,
      serviceAccountRef: z
        .object({ name: NameOrEmpty.describe('The name.'), namespace: secretNamespace })
        .describe('The ServiceAccount. The fences must list it in `serviceAccounts`.'),
      autoCreateServiceAccountToken: z
        .boolean()
        .optional()
        .describe(
          "Request a ten-minute ServiceAccount token for each login, instead of reading the ServiceAccount's first Secret.",
        ),
      serviceAccountTokenAudiences: z
        .array(z.string())
        .optional()
        .describe('The audiences of the requested ServiceAccount token.'),
    })
    .optional()
    .describe('Log in with a ServiceAccount token.'),
  ldapAuth: z
    .object({ ...identity, credentialsRef: CredentialRef.describe('Where the keys `username` and `password` are.') })
    .optional()
    .describe('Log in as an LDAP user.'),
  awsIamAuth: z.object(identity).optional().describe("Log in with the operator's AWS identity."),
  azureAuth: z
    .object({
      ...identity,
      resource: z.string().optional().describe('The default is `https://management.azure.com/`.'),
    })
    .optional()
    .describe("Log in with the operator's Azure managed identity."),
  gcpIdTokenAuth: z
    .object(identity)
    .optional()
    .describe("Log in with the operator's GCP identity, from the metadata server."),
  gcpIamAuth: z
    .object({ ...identity, serviceAccountKeyFilePath: z.string().describe("A key file in the operator's Pod.") })
    .optional()
    .describe('Log in with a GCP service account key.'),
});
export type KmsAuthentication = z.infer<typeof Authentication>;

const Template = z.object({
  includeAllSecrets: z
    .boolean()
    .optional()
    .describe("Also deliver the server's keys. A templated key overrides one of the same name."),
  data: StringsByKey.optional().describe(
    "A Go template for each key of the target. Read the server's key `K` as `.K.Value`, and its folder as `.K.SecretPath`.",
  ),
  metadata: z
    .object({
      labels: Strings.optional().describe("The target's complete set of labels."),
      annotations: Strings.optional().describe("The target's complete set of annotations."),
    })
    .optional()
    .describe("The target's labels and annotations. By default this object's are copied."),
});
export type KmsTemplate = z.infer<typeof Template>;

const targetFields = {
  creationPolicy: z
    .string()
    .optional()
    .describe('`Owner` deletes the target with this object. Any other value means `Orphan`, which keeps it.'),
  template: Template.optional().describe("Templates that compute the target's keys. By default every key is copied."),
};

const SecretTarget = Ref.extend({ secretType: SecretType, ...targetFields });
const ConfigMapTarget = z.object({
  configMapName: NameOrEmpty.describe("The ConfigMap's name."),
  configMapNamespace: secretNamespace,
  ...targetFields,
});

const ONE = "has(self.managedSecretReference) && self.managedSecretReference.secretName != ''";
const some = (field: string): string => `has(self.${field}) && size(self.${field}) > 0`;

export const KMSSecretSpec = z
  .object({
    hostAPI: z
      .string()
      .optional()
      .describe(
        "The server's URL. The default comes from the ConfigMap `kms-config`, or else is `https://kms.hanzo.ai/api`.",
      ),
    tls: z
      .object({
        caRef: Ref.extend({ key: z.string().describe('The key that holds the PEM.') })
          .optional()
          .describe("A CA to trust in addition to the system's."),
      })
      .optional()
      .describe("How to verify the server's certificate."),
    authentication: Authentication.optional().describe('How to log in, and what to read. Set one method.'),
    managedKubeSecretReferences: z.array(SecretTarget).max(MOST_TARGETS).optional().describe('The Secrets to write.'),
    managedKubeConfigMapReferences: z
      .array(ConfigMapTarget)
      .max(MOST_TARGETS)
      .optional()
      .describe('The ConfigMaps to write.'),
    syncConfig: z
      .object({
        instantUpdates: z
          .boolean()
          .optional()
          .describe("Read on each event in the server's stream, as well as polling."),
        resyncInterval: z
          .string()
          .optional()
          .describe(
            'The polling interval: a number and a unit (`s m h d w`), at least `5s`. The default is `1m`, or `1h` with `instantUpdates`.',
          ),
      })
      .optional()
      .describe('When to read.'),
    resyncInterval: z
      .int()
      .optional()
      .describe('Deprecated: the polling interval in seconds. Ignored if `syncConfig` is set.'),
    instantUpdates: z.boolean().optional().describe('Deprecated. Ignored if `syncConfig` is set.'),
    managedSecretReference: SecretTarget.optional().describe('Deprecated: use `managedKubeSecretReferences`.'),
    tokenSecretReference: Ref.optional().describe(
      'Deprecated: defaults for the empty fields of `serviceTokenSecretReference`.',
    ),
  })
  .meta(
    cel(
      {
        rule: `!(${ONE} && ${some('managedKubeSecretReferences')})`,
        message: 'give managedSecretReference or managedKubeSecretReferences, not both',
      },
      {
        rule: `${ONE} || ${some('managedKubeSecretReferences')} || ${some('managedKubeConfigMapReferences')}`,
        message: 'give a target in managedKubeSecretReferences or managedKubeConfigMapReferences',
      },
    ),
  );
export type KMSSecretSpec = z.infer<typeof KMSSecretSpec>;

const KmsFolder = z.object({
  environment: z.string().describe("The environment's slug."),
  path: z.string().describe("The folder's path."),
  imported: z.boolean().optional().describe('Whether the scope imports it.'),
  keys: z.array(z.string()).describe('The names of its keys.'),
});
export type KmsFolder = z.infer<typeof KmsFolder>;

export const KMSSecretStatus = z.object({
  ...polledStatus,
  lastSyncTime: Timestamp.optional().describe('When a target last received new content.'),
  targets: z
    .array(
      z.object({
        kind: z.enum(['Secret', 'ConfigMap']).describe('`Secret` or `ConfigMap`.'),
        namespace: z.string().describe('The namespace.'),
        name: z.string().describe('The name.'),
        checksum: z.string().describe("A keyed digest of the target's data."),
        lastSyncTime: Timestamp.describe('When the target last received new content.'),
        firstImportWins: z
          .boolean()
          .optional()
          .describe(
            "Set while it takes a key from the first import that has it, as it did before this operator's order applied.",
          ),
      }),
    )
    .optional()
    .describe('The delivered targets.'),
  listed: z
    .object({
      scope: z.string().describe('A digest of the server and the scope.'),
      folders: z.array(KmsFolder).describe('The folders that had keys.'),
    })
    .optional()
    .describe('The keys that the server listed. One that it stops listing leaves the targets only if it was deleted.'),
});
export type KMSSecretStatus = z.infer<typeof KMSSecretStatus>;

export const KMSSecret = objectOf(KMSSecretSpec.default({}), KMSSecretStatus);
export type KMSSecret = z.infer<typeof KMSSecret>;

export const KMS_SECRET_KIND: Kind = {
  resource: KMS_SECRETS,
  shortName: 'kmssec',
  description: "Delivers secrets from a KMS server that speaks Infisical's API, as Secrets and ConfigMaps.",
  spec: KMSSecretSpec,
  status: KMSSecretStatus,
  columns: [...READY_COLUMNS, { name: 'Last Sync', type: 'date', jsonPath: '.status.lastSyncTime' }],
  rules: [{ rule: 'has(self.spec)', message: 'give a spec with a target' }],
};
