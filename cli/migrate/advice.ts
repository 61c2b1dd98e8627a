import { controllerOf } from '../../api/kube/object.ts';
import { ANNOTATION, keyOf, OPERATOR_NAMESPACE } from '../../api/names.ts';
import { Path } from '../../api/secret.ts';
import { isGranted } from '../../hooks/entry/devices.ts';
import { quoted } from '../../platform/shell.ts';
import { type Found, type OldHSMDevice, type OldHSMSecret, secretOf } from './plan.ts';

/** The most paths that one rule of `spec.access` takes. */
const PATHS_PER_RULE = 64;

/** What a person must set up, since upstream lets every namespace and every account do everything. */
export interface Advice {
  /** The chart's values, for an install in `namespace`. */
  settings: { namespace: string; deviceNamespaces: string[] };
  /** Whether this operator has run in the cluster. */
  installed: boolean;
  /** The rules to add to `spec.access`. */
  access: { namespaces: string[]; paths: string[] }[];
  /** To run once the operator is installed. */
  commands: string[];
  notes: string[];
}

type Access = Advice['access'];

/** Whether upstream has written the HSMSecret's Secret. */
function isDelivered(parent: OldHSMSecret, { secrets }: Found): boolean {
  const secret = secrets.get(keyOf(secretOf(parent)));
  if (!secret) return false;
  const controller = controllerOf(secret);
  return controller ? controller.uid === parent.metadata.uid : parent.status.secretRef?.uid === secret.metadata.uid;
}

/** The rules that these HSMSecrets lack. */
function accessFor(hsmSecrets: OldHSMSecret[], device: OldHSMDevice | undefined): Access {
  const paths = new Map<string, Set<string>>();
  // One with sources was written for this operator, and has its grants.
  for (const { metadata, spec } of hsmSecrets.filter((each) => !each.spec.sources)) {
    const [namespace, path] = [metadata.namespace, spec.hsmPath ?? metadata.name];
    const granted = device ? isGranted(device, namespace, path, false) : path.startsWith(`${namespace}/`);
    // A grant is a glob, so an hsmPath of "**" would open the whole pool.
    if (!granted && Path.safeParse(path).success)
      paths.set(namespace, (paths.get(namespace) ?? new Set<string>()).add(path));
  }
  return [...paths].flatMap(([namespace, wanted]) =>
    Array.from({ length: Math.ceil(wanted.size / PATHS_PER_RULE) }, (_, at) => ({
      namespaces: [namespace],
      paths: [...wanted].slice(at * PATHS_PER_RULE, (at + 1) * PATHS_PER_RULE),
    })),
  );
}

/** It only adds. A list that appears before the command is run fails its test, and is not replaced. */
function grantingPatch({ spec }: OldHSMDevice, access: Access): object[] {
  const path = '/spec/access';
  if (spec.access) return access.map((value) => ({ op: 'add', path: `${path}/-`, value }));
  return [
    { op: 'test', path, value: null },
    { op: 'add', path, value: access },
  ];
}

function notesOf(found: Found): string[] {
  const { hsmSecrets, secrets, devices } = found;
  const perSecret = hsmSecrets
    .filter((parent) => !isDelivered(parent, found))
    .map((parent) => {
      const name = `HSMSecret ${keyOf(parent.metadata)}`;
      return secrets.has(keyOf(secretOf(parent)))
        ? `${name} names a Secret that is not its own. It gets no grant, and will report a conflict.`
        : `${name} has no Secret, so it gets no grant. Upstream ignores an HSMSecret without its parentRef, and this operator does not.`;
    });
  const several =
    'Upstream mirrors across HSMDevices. Here each is a pool of its own: list all tokens in one, and delete the others.';
  return [...(devices.length > 1 ? [several] : []), ...perSecret];
}

/** Once this operator runs, a tenant's objects show only what it asks for, and no longer what it was given. */
function refusalsOf({ hsmSecrets }: Found, device: OldHSMDevice | undefined): string[] {
  const refused = accessFor(hsmSecrets, device).map(
    ({ namespaces, paths }) => `Namespace ${namespaces.join()} asks for ${paths.join(', ')}, which it is not granted.`,
  );
  const rule =
    'This operator is running, so no grant or role is proposed. Add those that you approve of yourself: see docs/hsmdevice.md.';
  return [rule, ...refused];
}

export function adviceOf(found: Found): Advice {
  const { devices, hsmSecrets } = found;
  const chosen = devices.find(({ metadata }) => metadata.annotations[ANNOTATION.default] === 'true');
  const device = chosen ?? devices[0];
  const namespace = (device ?? found.managers[0])?.metadata.namespace ?? OPERATOR_NAMESPACE;
  const deviceNamespaces = [...new Set(devices.map(({ metadata }) => metadata.namespace))].filter(
    (other) => other !== namespace,
  );
  const settings = { namespace, deviceNamespaces };
  const installed = devices.some(({ status: { observedGeneration = 0 } }) => observedGeneration > 0);
  if (installed) return { settings, installed, access: [], commands: [], notes: refusalsOf(found, device) };

  const outsiders = found.callers.filter((caller) => device && caller.namespace !== namespace);
  const access = accessFor(
    hsmSecrets.filter((parent) => isDelivered(parent, found)),
    device,
  );
  const kubectl = `kubectl -n ${namespace}`;
  const commands = [
    ...(device && access.length > 0
      ? [
          `${kubectl} patch hsmdevice ${device.metadata.name} --type=json -p ${quoted(JSON.stringify(grantingPatch(device, access)))}`,
        ]
      : []),
    ...(device && !chosen && devices.length > 1
      ? [`${kubectl} annotate hsmdevice ${device.metadata.name} ${ANNOTATION.default}=true`]
      : []),
    ...outsiders.map(
      (caller) =>
        `${kubectl} create rolebinding ${caller.namespace}-${caller.name} --clusterrole=hsm-secrets-writer --serviceaccount=${caller.namespace}:${caller.name}`,
    ),
  ];
  const callers =
    "Any other ServiceAccount that calls the REST API needs a role binding too. Outside the HSMDevice's namespace, it also needs a rule in spec.access (with write: true to write), and its namespace the label hsm.j5t.io/api-access=true.";
  return { settings, installed, access, commands, notes: [...notesOf(found), callers] };
}
