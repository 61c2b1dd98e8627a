import * as z from 'zod';
import { Fault, parse } from '../../../api/fault.ts';
import { matcherOf } from '../../../api/glob.ts';
import type { HSMDevice } from '../../../api/kinds/hsm-device.ts';
import { Name } from '../../../api/kinds/kind.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';

const matches = (globs: string[], text: string): boolean => globs.some((glob) => matcherOf(glob)(text));

type Grants = Pick<HSMDevice, 'metadata'> & { spec: Pick<HSMDevice['spec'], 'access' | 'namespacePaths'> };

/** Whether a namespace may read or write a path. `path` has been validated, so it has no ".." and no empty name. */
export function isGranted({ metadata, spec }: Grants, namespace: string, path: string, write: boolean): boolean {
  if (namespace === metadata.namespace) return true;
  if (!write && spec.namespacePaths !== false && path.startsWith(`${namespace}/`)) return true;
  return (spec.access ?? []).some(
    (grant) => (grant.write === true || !write) && matches(grant.namespaces, namespace) && matches(grant.paths, path),
  );
}

export function requireGrant(device: HSMDevice, namespace: string, path: string, write: boolean, shown = path): void {
  if (isGranted(device, namespace, path, write)) return;
  const fix = `add it to spec.access of HSMDevice ${keyOf(device.metadata)}${write ? ', with write: true' : ''}`;
  throw new Fault(
    'PathNotGranted',
    `path "${shown}" is not granted to namespace "${namespace}"${write ? ' for writing' : ''}; ${fix}`,
  );
}

export interface DeviceRef {
  name: string;
  namespace?: string | undefined;
}

const DeviceText = z
  .string()
  .transform((text) => text.split('/').toReversed())
  .pipe(z.array(Name).max(2, 'write NAME or NAMESPACE/NAME'))
  .transform(([name = '', namespace]): DeviceRef => ({ name, namespace }))
  .optional();

export const deviceRefOf = (text: unknown, what: string): DeviceRef | undefined => parse(DeviceText, text, what);

/** The HSMDevice that is named, or else the only one, or else the default. */
export function chooseDevice(devices: HSMDevice[], ref: DeviceRef | undefined): HSMDevice {
  const named = devices.filter(
    ({ metadata }) =>
      !ref || (metadata.name === ref.name && metadata.namespace === (ref.namespace ?? metadata.namespace)),
  );
  const defaults = named.filter(({ metadata }) => metadata.annotations[ANNOTATION.default] === 'true');
  const [device, another] = !ref && defaults.length > 0 ? defaults : named;
  if (!device) {
    const which = ref ? `HSMDevice ${ref.namespace ? `${ref.namespace}/` : ''}${ref.name}` : 'HSMDevice';
    throw new Fault('DeviceNotFound', `there is no ${which} in a namespace that the operator lists; create it there`);
  }
  if (!another) return device;
  const fix = ref
    ? 'give its namespace too'
    : `name one (spec.deviceRef, or --device), or annotate one alone with ${ANNOTATION.default}: "true"`;
  throw new Fault('DeviceAmbiguous', `several HSMDevices could be meant; ${fix}`);
}
