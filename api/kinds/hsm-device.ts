import * as z from 'zod';
import { ObjectMeta, Strings } from '../kube/object.ts';
import { HSM_DEVICES } from '../kube/resource.ts';
import { MAX_HISTORY } from '../record.ts';
import { Place } from '../roster.ts';
import { cel, commonStatus, compatibility, type Kind, Name, READY_COLUMNS } from './kind.ts';

export const UsbMatch = z.object({
  vendorId: z.string().describe('Hexadecimal, in any case, with or without `0x`. Empty matches any.'),
  productId: z.string().describe('Hexadecimal, in any case, with or without `0x`. Empty matches any.'),
  serialNumber: z.string().optional().describe('The USB serial number, in any case.'),
});
export type UsbMatch = z.infer<typeof UsbMatch>;

const Discovery = z
  .object({
    // Upstream changed this field from an object to a list, and a CRD cannot type both. So the API server stores
    // anything here, and the HSMDevice's hook checks it.
    usb: z
      .unknown()
      .optional()
      .describe('USB devices to use: a list of `{vendorId, productId, serialNumber}`, or one such object.'),
    autoDiscovery: z
      .boolean()
      .optional()
      .describe('Use every Pico HSM, Nitrokey HSM and SmartCard-HSM on USB. Other smart cards never get the PIN.'),
    devicePath: z
      .object({
        path: z.string().max(256).describe('A glob under `/dev`, matching device nodes or links to them.'),
        permissions: z.string().optional().describe(compatibility('The agent runs as root.')),
      })
      .optional()
      .describe('Select devices by their device node.'),
    slots: z
      .boolean()
      .optional()
      .describe(
        'Use every token that the module lists, for SoftHSM, a TPM or a network HSM. Filter with `pkcs11.tokenLabel`.',
      ),
  })
  .meta(
    cel({
      rule: '!(has(self.slots) && self.slots && has(self.autoDiscovery) && self.autoDiscovery)',
      message: 'slots takes every token of the module, so it cannot be combined with autoDiscovery',
    }),
  );

export const Capacity = z.object({
  objects: z.int().min(8).optional().describe('The most objects, of all kinds, that the token can hold.'),
  bytes: z.int().min(8192).optional().describe('The most bytes that the token can hold.'),
  objectBytes: z.int().min(512).optional().describe('The largest value of one object. Longer records are split.'),
});
export type Capacity = z.infer<typeof Capacity>;

const SecretKey = z
  .string()
  .max(253)
  .regex(/^[A-Za-z0-9._-]+$/);

export const Pkcs11 = z.object({
  libraryPath: z
    .string()
    .max(1024)
    .optional()
    .describe("The PKCS#11 module, in the agent's image. The default is OpenSC."),
  slotId: z.int32().optional().describe(compatibility('Slot numbers change; use `tokenLabel`.')),
  tokenLabel: z
    .string()
    .max(64)
    .optional()
    .describe('Use only tokens with this label. You may omit the " (UserPIN)" that OpenSC appends.'),
  keyLabel: z
    .string()
    .min(1)
    .max(255)
    .optional()
    .describe("The label of a private P-256 key to use as the token's own, where it cannot make one, as on a YubiKey."),
  pinSecret: z
    .object({
      name: Name.describe("A Secret in the HSMDevice's namespace."),
      key: SecretKey.describe('The key that holds the PIN. A trailing newline is ignored.'),
      previousKey: SecretKey.optional().describe(
        'The key that holds the old PIN during a rotation. The default is `old-pin`.',
      ),
      namespace: z.string().optional().describe(compatibility("The HSMDevice's namespace is used.")),
    })
    .optional()
    .describe('The Secret that holds the user PIN.'),
  nodePinFile: z
    .string()
    .max(256)
    .regex(/^(\/[A-Za-z0-9_][A-Za-z0-9._-]*){3,}$/)
    .optional()
    .describe(
      "The KMS plugin's PIN file, in a folder of its own, such as `/var/lib/hsm-secrets/token/pin`. Agents then run on control-plane nodes too. If the file exists on a node, the agent syncs it with the PIN Secret and shares the tokens with the KMS plugin.",
    ),
  autoProvision: z
    .boolean()
    .optional()
    .describe('Initialise a token that is certainly blank. Its SO-PIN is kept in the Secret `<name>-hsm-state`.'),
  capacity: Capacity.optional().describe('Overrides the built-in capacity limits for the token.'),
});

const Glob = z.string().min(1).max(256);

const Grant = z.object({
  namespaces: z
    .array(Glob.regex(/^[a-z0-9*-]+$/))
    .min(1)
    .max(64)
    .describe('Namespace names. `*` matches any text.'),
  paths: z
    .array(Glob.regex(/^[A-Za-z0-9._*-]+(\/[A-Za-z0-9._*-]+)*$/))
    .min(1)
    .max(64)
    .describe('Path patterns. `*` matches within one path segment, and `**` matches one or more whole segments.'),
  write: z.boolean().optional().describe('Also allow writing and deleting.'),
});

export const Mirroring = z
  .object({
    policy: z.string().optional().describe(compatibility('Every member holds every secret.')),
    syncInterval: z.int32().optional().describe(compatibility('Changes are copied at once.')),
    targetNodes: z.array(z.string()).optional().describe(compatibility('Use `nodeSelector`.')),
    primaryNode: z.string().optional().describe(compatibility('The oldest online member is the primary.')),
    autoFailover: z.boolean().optional().describe(compatibility('Failover is always on.')),
  })
  .optional()
  .describe(compatibility('Mirroring is always on.'));

const AbsolutePath = z.string().max(1024).regex(/^\//);

const Mount = z
  .object({
    mountPath: AbsolutePath.describe("The path in the agent's container."),
    hostPath: AbsolutePath.optional().describe('A file or folder of the node.'),
    secret: Name.optional().describe("A Secret in the HSMDevice's namespace."),
    configMap: Name.optional().describe("A ConfigMap in the HSMDevice's namespace."),
  })
  .meta(
    cel({
      rule: '[has(self.hostPath), has(self.secret), has(self.configMap)].exists_one(given, given)',
      message: 'give exactly one of hostPath, secret and configMap',
    }),
  );

const Toleration = z.object({
  key: z.string().optional().describe("The taint's key."),
  operator: z.enum(['Exists', 'Equal']).optional().describe('`Exists` or `Equal`.'),
  value: z.string().optional().describe("The taint's value."),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional().describe("The taint's effect."),
});

const Agent = z.object({
  image: z.string().optional().describe("An image built on the operator's, with a vendor's module added."),
  env: Strings.optional().describe('Environment variables for the module. Never put a PIN here.'),
  mounts: z.array(Mount).max(16).optional().describe("The module's files: its configuration, credentials or store."),
  tolerations: z.array(Toleration).max(32).optional().describe('Taints to tolerate besides `hsm-node`.'),
  resources: z
    .object({
      requests: Strings.optional().describe('As for a container.'),
      limits: Strings.optional().describe('As for a container.'),
    })
    .optional()
    .describe('The default requests 20m of CPU and 128Mi of memory, with a limit of 1Gi.'),
});

export const HSMDeviceSpec = z.object({
  deviceType: z.string().describe('A display name for the hardware, such as `PicoHSM`. It does not affect discovery.'),
  discovery: Discovery.optional().describe('How tokens are found. The default is `autoDiscovery`.'),
  nodeSelector: Strings.optional().describe('The nodes that run an agent. The default is all.'),
  pkcs11: Pkcs11.optional().describe('How tokens are opened.'),
  agent: Agent.optional().describe("Additions to the agents' Pods."),
  maxDevices: z.int32().optional().describe('The most tokens to use on one node. The default is 10; 0 is no limit.'),
  history: z
    .int32()
    .min(0)
    .max(MAX_HISTORY)
    .optional()
    .describe('How many earlier versions of each secret to keep, space permitting. The default is 1, and 9 on nodes.'),
  storage: Place.optional().describe(
    "Where records are kept: on each `token`, the default, or on the disk of its `node`, under the token's key.",
  ),
  recordFormat: z
    .int32()
    .min(1)
    .max(2)
    .optional()
    .describe('Set it to 1 to keep records in clear, for a release that reads no other format. The default is 2.'),
  access: z.array(Grant).max(256).optional().describe('Paths granted to other namespaces.'),
  namespacePaths: z
    .boolean()
    .optional()
    .describe('Whether each namespace may read `<its name>/**` without a grant. The default is true.'),
  recoveryRecipients: z
    .array(
      z
        .string()
        .max(2048)
        .regex(/^age1[a-z0-9]{50,}$/),
    )
    .max(8)
    .meta(
      // A list that is stored stays. Before Kubernetes 1.33, a plain rule would also stop its object's status.
      cel({
        rule: "(oldSelf.hasValue() && oldSelf.value() == self) || self.all(key, key.matches('^age1(tag1[02-9ac-hj-np-z])?[02-9ac-hj-np-z]{58}$'))",
        optionalOldSelf: true,
        message:
          "use a whole key from `age-keygen`, or one that starts with age1tag1. A plugin's key cannot be sealed to, and a post-quantum key protects nothing that a token can open too; give that to `kubectl hsm backup --recipient`",
      }),
    )
    .optional()
    .describe('The public halves of recovery keys. These age keys can decrypt backups without a token.'),
  mirroring: Mirroring,
});
export type HSMDeviceSpec = z.infer<typeof HSMDeviceSpec>;

export const HSMDeviceStatus = z.object(commonStatus);
export type HSMDeviceStatus = z.infer<typeof HSMDeviceStatus>;

export const HSMDevice = z.object({
  metadata: ObjectMeta,
  spec: HSMDeviceSpec.default({ deviceType: 'Generic' }),
  status: HSMDeviceStatus.optional(),
});
export type HSMDevice = z.infer<typeof HSMDevice>;

export const HSM_DEVICE_KIND: Kind = {
  resource: HSM_DEVICES,
  shortName: 'hsmdev',
  description: 'A set of tokens that hold the same secrets, how to find and open them, and who may read which paths.',
  spec: HSMDeviceSpec,
  status: HSMDeviceStatus,
  rules: [
    { rule: 'size(self.metadata.name) <= 63', message: 'the name becomes a label, so it has at most 63 characters' },
    {
      rule: "self.?spec.?storage.orValue('') != 'node' || size(self.spec.?recoveryRecipients.orValue([])) > 0",
      message:
        'with storage: node a token alone does not hold the secrets, so add recoveryRecipients, and make backups',
    },
    {
      rule: "self.?spec.?storage.orValue('') != 'node' || self.spec.?recordFormat.orValue(2) == 2",
      message: 'records on a node are always encrypted, so storage: node cannot have recordFormat: 1',
    },
    {
      rule: "oldSelf.?spec.?storage.orValue('') != 'node' || self.?spec.?storage.hasValue()",
      message:
        'the records are on the nodes; to move them back, set storage: token, and leave it until they have moved',
    },
  ],
  columns: [
    { name: 'Type', type: 'string', jsonPath: '.spec.deviceType' },
    { name: 'Discovery', type: 'string', jsonPath: '.spec.discovery.autoDiscovery' },
    { name: 'Max Devices', type: 'integer', jsonPath: '.spec.maxDevices' },
    ...READY_COLUMNS,
  ],
};
