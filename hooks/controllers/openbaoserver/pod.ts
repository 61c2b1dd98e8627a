import { DEFAULT_IMAGE, type OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import type { Stored } from '../../../api/kube/object.ts';
import { GROUP } from '../../../api/names.ts';
import {
  configName,
  membersDomain,
  OPENBAO_PORT,
  RAFT_PORT,
  tlsName,
  workloadName,
} from '../../../api/wire/openbao-names.ts';
import { labelsOf } from './marks.ts';

export const DATA_VOLUME = 'data';
/** On the Pods of any attempt at initialisation but the first. */
export const ATTEMPT_ANNOTATION = `${GROUP}/attempt`;
export const CONFIG_FILE = 'server.hcl';
/** The stock image's own, which it names only by name. */
const [USER, USER_GROUP] = [100, 1000];

/** OpenShift admits only the ids that it has allotted to the namespace, in ranges such as `1000680000/10000`. */
function idsIn(namespace: Stored | undefined): { runAsUser: number; runAsGroup: number; fsGroup: number } {
  const [user, group = user] = ['uid-range', 'supplemental-groups'].map((name) => {
    const first = /^[1-9]\d*(?=[/-])/.exec(namespace?.metadata.annotations[`openshift.io/sa.scc.${name}`] ?? '');
    return first ? Number(first[0]) : undefined;
  });
  return { runAsUser: user ?? USER, runAsGroup: group ?? USER_GROUP, fsGroup: group ?? USER_GROUP };
}

/**
 * What differs from member to member is in the environment, so no user's text is in this file. It is no part of the
 * Pod's template, so a change to it restarts nothing, and takes effect as each member next starts.
 */
export const CONFIG = `ui = true
disable_mlock = true
# A standby's own answer can be older than a write that was acknowledged.
disable_standby_reads = true

audit "file" "hsm-secrets" {
  options {
    file_path = "stdout"
  }
}

listener "tcp" {
  address = "[::]:${OPENBAO_PORT}"
  cluster_address = "[::]:${RAFT_PORT}"
  tls_cert_file = "/openbao/tls/tls.crt"
  tls_key_file = "/openbao/tls/tls.key"
}

storage "raft" {
  path = "/openbao/data"
  performance_multiplier = 1
}
`;

export interface PodInputs {
  /** The fingerprint of the members' certificate. */
  certificate: string;
  attempt?: number | undefined;
  namespace?: Stored | undefined;
}

/** A server reads its certificate only as it starts, so a new `certificate` restarts the members, one at a time. */
export function podOf(server: OpenBaoServer, { certificate, attempt = 1, namespace }: PodInputs): object {
  const { metadata, spec } = server;
  const host = `https://$(POD_NAME).${membersDomain(metadata)}`;
  // OpenBao reads Vault's variables as well as its own.
  const variables = {
    VAULT_RAFT_NODE_ID: '$(POD_NAME)',
    VAULT_API_ADDR: `${host}:${OPENBAO_PORT}`,
    VAULT_CLUSTER_ADDR: `${host}:${RAFT_PORT}`,
    VAULT_ADDR: `https://127.0.0.1:${OPENBAO_PORT}`,
    VAULT_CACERT: '/openbao/tls/ca.crt',
    HOME: '/openbao/home',
  };
  const container = {
    name: 'openbao',
    image: spec.image ?? DEFAULT_IMAGE,
    command: ['bao'],
    args: ['server', `-config=/openbao/config/${CONFIG_FILE}`],
    env: [
      { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
      ...Object.entries(variables).map(([name, value]) => ({ name, value })),
    ],
    ports: [
      { name: 'https', containerPort: OPENBAO_PORT },
      { name: 'raft', containerPort: RAFT_PORT },
    ],
    // There is no liveness probe: a restart cannot cure a seal.
    readinessProbe: {
      httpGet: { scheme: 'HTTPS', port: OPENBAO_PORT, path: '/v1/sys/health?standbyok=true' },
      periodSeconds: 2,
      timeoutSeconds: 3,
      failureThreshold: 2,
    },
    resources: spec.resources ?? { requests: { cpu: '50m', memory: '256Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: [DATA_VOLUME, 'config', 'tls', 'home'].map((name) => ({
      name,
      mountPath: `/openbao/${name}`,
      ...(name === DATA_VOLUME && attempt > 1 && { subPath: `attempt-${attempt}` }),
    })),
  };
  const apart = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: labelsOf(server) } };
  return {
    metadata: {
      labels: labelsOf(server),
      annotations: {
        [`${GROUP}/certificate`]: certificate,
        ...(attempt > 1 && { [ATTEMPT_ANNOTATION]: `${attempt}` }),
      },
    },
    spec: {
      serviceAccountName: workloadName(metadata.name),
      // A Service named "vault" or "bao" would otherwise set variables that the server reads.
      enableServiceLinks: false,
      imagePullSecrets: spec.imagePullSecrets,
      nodeSelector: spec.nodeSelector,
      tolerations: spec.tolerations,
      affinity: {
        podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
      },
      securityContext: {
        runAsNonRoot: true,
        ...idsIn(namespace),
        fsGroupChangePolicy: 'OnRootMismatch',
        seccompProfile: { type: 'RuntimeDefault' },
      },
      containers: [container],
      volumes: [
        { name: 'config', secret: { secretName: configName(metadata.name) } },
        { name: 'tls', secret: { secretName: tlsName(metadata.name), defaultMode: 0o440 } },
        { name: 'home', emptyDir: { medium: 'Memory', sizeLimit: '16Mi' } },
      ],
    },
  };
}
