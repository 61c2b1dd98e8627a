import { API_VERSION, KMS_GROUP } from '../names.ts';

export interface Resource {
  apiVersion: string;
  kind: string;
  plural: string;
}

const known: Resource[] = [];

function resource(apiVersion: string, kind: string): Resource {
  const made = { apiVersion, kind, plural: `${kind.toLowerCase()}s` };
  known.push(made);
  return made;
}

/** One of the resources below, as a controller's rule names it. */
export const resourceNamed = (apiVersion: string, plural: string): Resource | undefined =>
  known.find((each) => each.apiVersion === apiVersion && each.plural === plural);

export const CERTIFICATE_REQUESTS = resource('cert-manager.io/v1', 'CertificateRequest');
export const SIGNING_REQUESTS = resource('certificates.k8s.io/v1', 'CertificateSigningRequest');
export const CLUSTER_HSM_SECRETS = resource(API_VERSION, 'ClusterHSMSecret');
export const CLUSTER_ENCRYPTIONS = resource(API_VERSION, 'ClusterEncryption');
export const CONFIG_MAPS = resource('v1', 'ConfigMap');
export const NAMESPACES = resource('v1', 'Namespace');
export const ROLLOUTS = resource('argoproj.io/v1alpha1', 'Rollout');
export const STATEFUL_SETS = resource('apps/v1', 'StatefulSet');
export const DISRUPTION_BUDGETS = resource('policy/v1', 'PodDisruptionBudget');
export const CLUSTER_ROLES = resource('rbac.authorization.k8s.io/v1', 'ClusterRole');
export const COMPOSITE_CONTROLLERS = resource('metacontroller.k8s.io/v1alpha1', 'CompositeController');
export const CRDS = resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition');
export const CRON_JOBS = resource('batch/v1', 'CronJob');
export const DEPLOYMENTS = resource('apps/v1', 'Deployment');
export const DECORATOR_CONTROLLERS = resource('metacontroller.k8s.io/v1alpha1', 'DecoratorController');
export const DAEMON_SETS = resource('apps/v1', 'DaemonSet');
export const ENDPOINT_SLICES = resource('discovery.k8s.io/v1', 'EndpointSlice');
export const EVENTS = resource('v1', 'Event');
export const HSM_DEVICES = resource(API_VERSION, 'HSMDevice');
export const HSM_ISSUERS = resource(API_VERSION, 'HSMIssuer');
export const HSM_POOLS = resource(API_VERSION, 'HSMPool');
export const HSM_SECRETS = resource(API_VERSION, 'HSMSecret');
export const HSM_SIGN_INS = resource(API_VERSION, 'HSMSignIn');
export const KMS_SECRETS = resource(`${KMS_GROUP}/v1alpha1`, 'KMSSecret');
export const LEASES = resource('coordination.k8s.io/v1', 'Lease');
export const NODES = resource('v1', 'Node');
export const OPENBAO_SERVERS = resource(API_VERSION, 'OpenBaoServer');
export const PODS = resource('v1', 'Pod');
export const REMOTE_OPENBAOS = resource(API_VERSION, 'RemoteOpenBao');
export const ROLES = resource('rbac.authorization.k8s.io/v1', 'Role');
export const ROLE_BINDINGS = resource('rbac.authorization.k8s.io/v1', 'RoleBinding');
export const SECRETS = resource('v1', 'Secret');
export const SELF_SUBJECT_REVIEWS = resource('authentication.k8s.io/v1', 'SelfSubjectReview');
export const SERVICES = resource('v1', 'Service');
export const SERVICE_ACCOUNTS = resource('v1', 'ServiceAccount');
export const SUBJECT_ACCESS_REVIEWS = resource('authorization.k8s.io/v1', 'SubjectAccessReview');
export const TOKEN_REVIEWS = resource('authentication.k8s.io/v1', 'TokenReview');
export const VAULTS = resource(API_VERSION, 'Vault');
export const VAULT_SECRETS = resource(API_VERSION, 'VaultSecret');

export const groupPath = (apiVersion: string): string => `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;

export function pathOf({ apiVersion, plural }: Resource, at: { namespace?: string; name?: string } = {}): string {
  const parts = [...(at.namespace ? ['namespaces', at.namespace] : []), plural, ...(at.name ? [at.name] : [])];
  return `${groupPath(apiVersion)}/${parts.map(encodeURIComponent).join('/')}`;
}

export const selectorOf = (labels: Record<string, string>): string =>
  Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
