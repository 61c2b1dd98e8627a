export const GROUP = 'hsm.j5t.io';
export const API_VERSION = `${GROUP}/v1alpha1`;
export const KMS_GROUP = 'kms.hanzo.ai';

export const OPERATOR_NAMESPACE = 'hsm-secrets';
export const OPERATOR_ACCOUNT = 'hsm-secrets';
export const ENGINE_LEASE = 'hsm-secrets-engine';
/** The ConfigMap, in the operator's namespace, that says what manifests may reach and borrow. */
export const FENCES = 'hsm-secrets-fences';
export const CLI_ACCOUNT = 'kubectl-hsm';
/** Upstream's name, which its users' label selectors rely on. */
export const APP_NAME = 'hsm-secrets-operator';
export const AGENT_PORT = 9090;
export const AGENT_METRICS_PORT = 9091;

/** The Service, the port and the Pod labels by which upstream's plugin finds the REST API, as ours does. */
export const API_SERVICE = `${APP_NAME}-api`;
export const API_PORT = 8090;
/** The ConfigMap whose `ca.crt` verifies the REST API. */
export const API_CA = 'hsm-secrets-api-ca';
export const OPERATOR_LABELS = { 'app.kubernetes.io/name': APP_NAME, 'control-plane': 'controller-manager' };

export const ANNOTATION = {
  adopt: `${GROUP}/adopt`,
  allowReferencesFrom: `${GROUP}/allow-references-from`,
  allowTargetsFrom: `${GROUP}/allow-targets-from`,
  applied: `${GROUP}/applied`,
  autoReload: `${GROUP}/auto-reload`,
  default: `${GROUP}/default`,
  digest: `${GROUP}/digest`,
  forceSync: `${GROUP}/force-sync`,
  lastBackup: `${GROUP}/last-backup`,
  lineage: `${GROUP}/lineage`,
  merge: `${GROUP}/merge`,
  oldPinRemoved: `${GROUP}/old-pin-removed`,
  owner: `${GROUP}/owner`,
  push: `${GROUP}/push`,
  pushDevice: `${GROUP}/push-device`,
  pushStatus: `${GROUP}/push-status`,
  reloadBaseline: `${GROUP}/reload-baseline`,
  reloadPending: `${GROUP}/reload-pending`,
  report: `${GROUP}/device-report`,
  restart: `${GROUP}/restart`,
  revision: `${GROUP}/revision`,
  takeOver: `${GROUP}/take-over`,
  wake: `${GROUP}/wake`,
  written: `${GROUP}/written`,
} as const;

export const DEVICE_LABEL = `${GROUP}/device`;
/** On an object that the hooks wrote themselves, and so watch. */
export const WRITTEN_LABEL = `${GROUP}/written`;
/** Says which Metacontroller a controller is for. */
export const ENGINE_LABEL = `${GROUP}/engine`;
/** Metacontroller's `generateSelector` finds a parent's children by this label. */
export const CONTROLLER_UID_LABEL = 'controller-uid';

/** The field manager of Metacontroller's server-side apply, which the policy hsm-secrets-no-takeover matches. */
export const ENGINE_MANAGER = 'metacontroller';
/** Where Metacontroller keeps a copy of a child under dynamic apply. */
export const LAST_APPLIED = 'metacontroller.k8s.io/last-applied-configuration';

export interface ObjectName {
  namespace: string;
  name: string;
}

export const keyOf = ({ namespace, name }: ObjectName): string => `${namespace}/${name}`;
export const poolName = (device: string): string => `${device}-pool`;
export const daemonSetName = (device: string): string => `${device}-discovery`;
export const agentAccountName = (device: string): string => `${device}-hsm-agent`;
export const stateSecretName = (device: string): string => `${device}-hsm-state`;
export const poolAudience = (device: ObjectName): string => `${GROUP}/pool/${keyOf(device)}`;
export const accountSubject = ({ namespace, name }: ObjectName): string => `system:serviceaccount:${namespace}:${name}`;

export function appLabels(component: 'discovery' | 'pool', device?: string): Record<string, string> {
  return {
    'app.kubernetes.io/name': APP_NAME,
    'app.kubernetes.io/component': component,
    ...(device && { [DEVICE_LABEL]: device }),
  };
}

/** On a node whose HSMDevice keeps its records there. */
export const RECORDS_DIR = '/var/lib/hsm-secrets/records';

/** On a control-plane node. */
export const DEFAULT_ENCRYPTION_DIR = '/var/lib/hsm-secrets/encryption';
export const DEFAULT_PIN_FILE = '/var/lib/hsm-secrets/token/pin';
