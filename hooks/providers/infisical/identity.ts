import { Fault } from '../../../api/fault.ts';
import type { CredentialRef, KmsAuthentication, KmsScope, KMSSecret } from '../../../api/kinds/kms-secret.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { LOCKOUT, type Lockable } from '../access/lockout.ts';
import type { ServerAccess, Values } from '../access/server-access.ts';
import type { Subscription } from '../polling/subscription.ts';
import { type Credential, folderPathOf } from './client.ts';
import { awsProof, azureToken, gcpIdToken, gcpSignedJwt } from './cloud.ts';

interface Identity {
  /** The original KMS operator's name for the method. */
  strategy: string;
  scope: KmsScope;
  credential: Credential;
  /** Parents with equal keys share a login. Where there is a credential, the key is its value and not its location. */
  key: unknown;
}

const isSet = (ref: Partial<CredentialRef> | undefined): boolean => Boolean(ref?.secretName || ref?.hsmPath);

function scopeOf(
  { envSlug, secretsPath, recursive, projectId, projectSlug, secretName }: KmsScope,
  own = false,
): KmsScope {
  const refusal =
    (!envSlug && 'needs envSlug') ||
    (!own && !projectId === !projectSlug && 'needs exactly one of projectId and projectSlug') ||
    (secretName && recursive && 'cannot have both secretName and recursive');
  if (refusal) throw new Fault('InvalidInput', `secretsScope ${refusal}`);
  return {
    envSlug,
    secretsPath: folderPathOf(secretsPath),
    recursive: recursive === true,
    projectId: projectId || undefined,
    projectSlug: projectSlug || undefined,
    secretName: secretName || undefined,
  };
}

type Block = { identityId: string; secretsScope: KmsScope };

const machine = (
  name: string,
  route: string,
  scope: KmsScope,
  key: unknown,
  body: () => Promise<object>,
  lockable?: Lockable,
): Identity => ({
  strategy: `${name}_MACHINE_IDENTITY`,
  scope: scopeOf(scope),
  credential: { route, body, lockable },
  key: [name, key],
});

function cloudIdentity({ awsIamAuth, azureAuth, gcpIdTokenAuth, gcpIamAuth }: KmsAuthentication): Identity | undefined {
  const cloud = (name: string, route: string, block: Block, detail: string, prove: () => Promise<object>): Identity =>
    machine(name, route, block.secretsScope, [block.identityId, detail], async () => ({
      identityId: block.identityId,
      ...(await prove()),
    }));
  if (awsIamAuth?.identityId) return cloud('AWS_IAM', 'aws-auth', awsIamAuth, '', awsProof);
  if (azureAuth?.identityId) {
    const resource = azureAuth.resource || 'https://management.azure.com/';
    return cloud('AZURE', 'azure-auth', azureAuth, resource, async () => ({ jwt: await azureToken(resource) }));
  }
  if (gcpIdTokenAuth?.identityId)
    return cloud('GCP_ID_TOKEN', 'gcp-auth', gcpIdTokenAuth, '', async () => ({
      jwt: await gcpIdToken(gcpIdTokenAuth.identityId),
    }));
  if (!gcpIamAuth?.identityId) return undefined;
  const { serviceAccountKeyFilePath: file, identityId } = gcpIamAuth;
  return cloud('GCP_IAM', 'gcp-auth', gcpIamAuth, file, async () => ({ jwt: await gcpSignedJwt(file, identityId) }));
}

/** The first method that is set, in the order of the schema. A fault in it never falls through to the next. */
export async function fetchIdentity(
  access: ServerAccess,
  subscription: Subscription,
  { metadata, spec }: KMSSecret,
): Promise<Identity> {
  const { namespace: own } = metadata;
  const { serviceToken, serviceAccount, universalAuth, kubernetesAuth, ldapAuth } = spec.authentication ?? {};
  const consented = (namespace: string | undefined): string => {
    access.requireConsent(subscription, own, namespace || own, ANNOTATION.allowReferencesFrom);
    return namespace || own;
  };
  const valuesAt = ({ hsmPath, deviceRef, secretName = '', secretNamespace }: CredentialRef): Promise<Values> =>
    hsmPath
      ? access.valuesOnToken(subscription, { namespace: own, path: hsmPath, deviceRef })
      : access.valuesIn(subscription, { kind: 'Secret', namespace: consented(secretNamespace), name: secretName });

  const [given, older] = [serviceToken?.serviceTokenSecretReference, spec.tokenSecretReference];
  if (isSet(given) || isSet(older)) {
    if (!serviceToken)
      throw new Fault('InvalidInput', 'a service token needs authentication.serviceToken.secretsScope');
    const values = await valuesAt({
      ...given,
      secretName: given?.secretName || older?.secretName,
      secretNamespace: given?.secretNamespace || older?.secretNamespace,
    });
    const token = values.text('kmsToken').replaceAll(/\s/g, '');
    if (token.split('.').length < 4)
      throw new Fault('CredentialMissing', 'kmsToken is not a service token, which has four parts between dots');
    const scope = scopeOf(serviceToken.secretsScope, true);
    return { strategy: 'SERVICE_TOKEN', scope, credential: { serviceToken: token }, key: token };
  }
  if (isSet(serviceAccount?.serviceAccountSecretReference))
    throw new Fault('Unsupported', 'servers no longer have authentication.serviceAccount; use universalAuth');
  if (universalAuth && isSet(universalAuth.credentialsRef)) {
    const values = await valuesAt(universalAuth.credentialsRef);
    const body = { clientId: values.text('clientId').trim(), clientSecret: values.text('clientSecret').trim() };
    return machine('UNIVERSAL', 'universal-auth', universalAuth.secretsScope, body, async () => body, {
      account: body.clientId,
      policy: LOCKOUT.universalAuth,
    });
  }
  if (kubernetesAuth?.identityId) {
    const { identityId, serviceAccountRef, autoCreateServiceAccountToken, serviceAccountTokenAudiences } =
      kubernetesAuth;
    if (!serviceAccountRef.name) throw new Fault('InvalidInput', 'kubernetesAuth.serviceAccountRef needs a name');
    const account = { namespace: consented(serviceAccountRef.namespace), name: serviceAccountRef.name };
    const audiences = autoCreateServiceAccountToken ? (serviceAccountTokenAudiences ?? []) : undefined;
    const token = access.accountToken(subscription, account, audiences);
    const key = [identityId, account, audiences];
    return machine('KUBERNETES_AUTH', 'kubernetes-auth', kubernetesAuth.secretsScope, key, async () => ({
      identityId,
      jwt: await token(),
    }));
  }
  if (ldapAuth?.identityId) {
    if (!isSet(ldapAuth.credentialsRef)) throw new Fault('InvalidInput', 'ldapAuth.credentialsRef needs a name');
    const values = await valuesAt(ldapAuth.credentialsRef);
    const body = {
      identityId: ldapAuth.identityId,
      username: values.text('username'),
      password: values.text('password'),
    };
    return machine('LDAP', 'ldap-auth', ldapAuth.secretsScope, body, async () => body, {
      account: `ldap ${body.username.trim().toLowerCase()}`,
      policy: LOCKOUT.ldap,
    });
  }
  const cloud = cloudIdentity(spec.authentication ?? {});
  if (!cloud) throw new Fault('InvalidInput', 'spec.authentication has no method; add one, such as universalAuth');
  access.fences(subscription).requireCloud(own);
  return cloud;
}
