import * as z from 'zod';
import { OPENBAO_SERVERS } from '../kube/resource.ts';
import { activeAddress, backendStatus } from './backend.ts';
import { deliverySpec } from './delivery.ts';
import { HSMDeviceSpec } from './hsm-device.ts';
import { cel, commonStatus, type Kind, Name, objectOf, READY_COLUMNS } from './kind.ts';
import { Declared } from './openbao-declared.ts';

export const DEFAULT_IMAGE = 'quay.io/openbao/openbao:2.6.2';

const pod = HSMDeviceSpec.shape.agent.unwrap().shape;

const FIXED = 'a StatefulSet cannot change spec.storage; edit the PersistentVolumeClaims instead';

const Storage = z
  .object({
    size: z
      .string()
      .max(16)
      .regex(/^[1-9][0-9]*[MGT]i?$/, 'a size is like 512Mi or 10Gi')
      .optional()
      .describe('The default is 1Gi.'),
    storageClassName: Name.optional().describe("The default is the cluster's."),
  })
  .meta(cel({ rule: 'self == oldSelf', message: FIXED }));

const Init = z
  .object({
    shares: z.int32().min(1).max(16).describe('How many shares the key is split into.'),
    threshold: z.int32().min(1).max(16).describe('How many shares are needed to unseal.'),
  })
  .meta(
    cel({
      rule: 'self.threshold <= self.shares && (self.shares == 1 || self.threshold > 1)',
      message: 'the threshold is 1 of 1, or from 2 up to the number of shares',
    }),
  );

const Host = z
  .string()
  .max(253)
  .regex(/^(\*\.)?[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/, 'not a host name or an IPv4 address');

const OpenBaoServerSpec = z.object({
  replicas: z
    .int32()
    .min(1)
    .max(7)
    .optional()
    .describe('The number of OpenBao Pods. The default is 1. It can only grow.'),
  image: z
    .string()
    .min(1)
    .max(512)
    .optional()
    .describe(`The server image. It runs as user 100, with the command \`bao\`. The default is \`${DEFAULT_IMAGE}\`.`),
  imagePullSecrets: z
    .array(z.object({ name: Name.describe('A Secret in this namespace.') }))
    .max(8)
    .optional()
    .describe('As for a Pod.'),
  storage: Storage.optional().describe("Each Pod's volume. Immutable."),
  resources: pod.resources.describe('The default requests 50m of CPU and 256Mi of memory.'),
  nodeSelector: HSMDeviceSpec.shape.nodeSelector.describe('The nodes that may run OpenBao Pods. They need no token.'),
  tolerations: pod.tolerations.describe('Taints to tolerate.'),
  tls: z
    .object({
      hosts: z
        .array(Host)
        .max(16)
        .optional()
        .describe('Extra host names for the certificate. A change restarts the Pods.'),
    })
    .optional()
    .describe("The server's certificate."),
  init: Init.optional().describe(
    'How to split the unseal key at initialisation; ignored afterwards. The default is 1 of 1.',
  ),
  deviceRef: deliverySpec.deviceRef,
  recoveryRecipients: HSMDeviceSpec.shape.recoveryRecipients.describe(
    "Recovery keys that can decrypt the unseal shares, in addition to the HSMDevice's. A change encrypts the shares again.",
  ),
  suspend: z.boolean().optional().describe('Stop initialising and unsealing the server, and stop applying `declared`.'),
  declared: Declared.optional().describe('The mounts, policies and roles to maintain in the server.'),
});

export const MemberState = z.enum(['Active', 'Standby', 'Sealed', 'Empty', 'Down']);
export type MemberState = z.infer<typeof MemberState>;

export const OpenBaoServerStatus = z.object({
  ...commonStatus,
  ...backendStatus,
  activeAddress,
  phase: z
    .enum(['Pending', 'Starting', 'Sealed', 'Ready', 'Suspended', 'Failed'])
    .optional()
    .describe('A summary of the conditions.'),
  members: z
    .array(
      z.object({
        name: z.string().describe("The Pod's name."),
        state: MemberState.describe('`Active`, `Standby`, `Sealed`, `Empty` (no data yet) or `Down` (no answer).'),
      }),
    )
    .optional()
    .describe('The last known state of each OpenBao Pod.'),
  clusterId: z.string().optional().describe("The server's cluster id, recorded when it was first unsealed."),
  certificate: z.string().optional().describe("The SHA-256 fingerprint of the server's certificate."),
  refs: z
    .object({
      unsealKeys: z.string().describe('The Secret that holds the encrypted unseal shares.'),
      ca: z.string().describe("The Secret that holds the server's certificate and key, and `ca.crt`."),
    })
    .optional()
    .describe('The Secrets that outlive this object.'),
});
export type OpenBaoServerStatus = z.infer<typeof OpenBaoServerStatus>;

export const OpenBaoServer = objectOf(OpenBaoServerSpec.default({}), OpenBaoServerStatus);
export type OpenBaoServer = z.infer<typeof OpenBaoServer>;

export const OPENBAO_SERVER_KIND: Kind = {
  resource: OPENBAO_SERVERS,
  shortName: 'baosrv',
  description: 'Runs an OpenBao server and keeps it unsealed. Its unseal shares are encrypted to the pool.',
  spec: OpenBaoServerSpec,
  status: OpenBaoServerStatus,
  columns: [
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    ...READY_COLUMNS,
    { name: 'Synced', type: 'string', jsonPath: '.status.conditions[?(@.type=="Synced")].reason' },
    { name: 'Version', type: 'string', jsonPath: '.status.version' },
    { name: 'Address', type: 'string', jsonPath: '.status.address', priority: 1 },
  ],
  rules: [
    {
      rule: "self.metadata.name.matches('^[a-z][-a-z0-9]{0,39}$')",
      message: 'the name becomes part of host names, so it starts with a letter, has no dot, and is at most 40 long',
    },
    {
      rule: 'self.?spec.?replicas.orValue(1) >= oldSelf.?spec.?replicas.orValue(1)',
      message: 'spec.replicas cannot shrink, since Raft would go on counting the members that are gone',
    },
    { rule: 'self.?spec.?storage.hasValue() == oldSelf.?spec.?storage.hasValue()', message: FIXED },
  ],
};
