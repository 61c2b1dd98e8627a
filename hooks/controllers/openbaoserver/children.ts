import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import type { Manifest } from '../../../api/kube/object.ts';
import { DISRUPTION_BUDGETS, SECRETS, SERVICE_ACCOUNTS, SERVICES, STATEFUL_SETS } from '../../../api/kube/resource.ts';
import { configName, membersName, OPENBAO_PORT, RAFT_PORT, workloadName } from '../../../api/wire/openbao-names.ts';
import type { NamedChild } from '../../runtime/named-children.ts';
import { base64Of } from './secrets.ts';
import { labelsOf, metadataOf } from './marks.ts';
import { CONFIG, CONFIG_FILE, DATA_VOLUME, type PodInputs, podOf } from './pod.ts';

interface ChildInputs extends PodInputs {
  /** A StatefulSet replaces a Pod only while the others are ready, so Pods that never will be are all stopped. */
  stopped?: boolean | undefined;
}

interface Child extends NamedChild {
  bodyOf: (server: OpenBaoServer, inputs: ChildInputs) => object;
}

const API = { name: 'https', port: OPENBAO_PORT };

function statefulSetOf(server: OpenBaoServer, inputs: ChildInputs): object {
  const { replicas = 1, storage: { size = '1Gi', storageClassName } = {} } = server.spec;
  const claim = { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage: size } } };
  return {
    spec: {
      replicas: inputs.stopped ? 0 : replicas,
      serviceName: membersName(server.metadata.name),
      // A member is ready only once it is unsealed, and none leads until most of them are.
      podManagementPolicy: 'Parallel',
      persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain', whenScaled: 'Retain' },
      selector: { matchLabels: labelsOf(server) },
      template: podOf(server, inputs),
      volumeClaimTemplates: [{ metadata: { name: DATA_VOLUME }, spec: claim }],
    },
  };
}

/** A drain leaves Raft its majority. One or two members have none to spare, and a budget of 0 would block every drain. */
function budgetOf(server: OpenBaoServer): object {
  const maxUnavailable = Math.max(1, Math.floor(((server.spec.replicas ?? 1) - 1) / 2));
  return {
    spec: { selector: { matchLabels: labelsOf(server) }, maxUnavailable, unhealthyPodEvictionPolicy: 'AlwaysAllow' },
  };
}

export const CHILDREN: Child[] = [
  { resource: SERVICE_ACCOUNTS, nameOf: workloadName, bodyOf: () => ({}) },
  // As a child kind, every ConfigMap in the cluster would be cached. Secrets are already.
  { resource: SECRETS, nameOf: configName, bodyOf: () => ({ data: { [CONFIG_FILE]: base64Of(CONFIG) } }) },
  {
    resource: SERVICES,
    nameOf: workloadName,
    bodyOf: (server) => ({ spec: { selector: labelsOf(server), ports: [API] } }),
  },
  {
    resource: SERVICES,
    nameOf: membersName,
    bodyOf: (server) => ({
      spec: {
        clusterIP: 'None',
        publishNotReadyAddresses: true,
        selector: labelsOf(server),
        ports: [API, { name: 'raft', port: RAFT_PORT }],
      },
    }),
  },
  { resource: DISRUPTION_BUDGETS, nameOf: workloadName, bodyOf: budgetOf },
  { resource: STATEFUL_SETS, nameOf: workloadName, bodyOf: statefulSetOf },
];

export const childrenOf = (server: OpenBaoServer, inputs: ChildInputs): Manifest[] =>
  CHILDREN.map(({ resource: { apiVersion, kind }, nameOf, bodyOf }) => ({
    apiVersion,
    kind,
    metadata: metadataOf(server, nameOf(server.metadata.name)),
    ...bodyOf(server, inputs),
  }));
