// From a caller to the namespaces whose path grants they have.
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import type { HSMDevice } from '../../api/kinds/hsm-device.ts';
import { ObjectMeta } from '../../api/kube/object.ts';
import { ROLE_BINDINGS } from '../../api/kube/resource.ts';
import { CLI_ACCOUNT, GROUP, keyOf } from '../../api/names.ts';
import type { Right } from '../../api/wire/routes.ts';
import type { UserInfo } from '../../api/wire/sign-in.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { isGranted } from '../providers/hsm/access.ts';
import { accountOf } from './caller.ts';
import { isAllowed, userOfAccount } from './review.ts';

const ROLE_FOR = { list: 'reader', get: 'reader', update: 'writer', delete: 'writer', administer: 'admin' };
const OUR_ROLES = new Set(Object.values(ROLE_FOR).map((role) => `ClusterRole hsm-secrets-${role}`));

const Subject = z.object({ kind: z.string(), name: z.string(), namespace: z.string().optional() });
/** Of a binding to any other role, next to nothing is kept. */
const Binding = z
  .object({ metadata: ObjectMeta, roleRef: Subject, subjects: z.array(Subject).default([]) })
  .transform(({ metadata, roleRef, subjects }) => ({
    metadata: { ...metadata, labels: {}, annotations: {} },
    subjects: (OUR_ROLES.has(`${roleRef.kind} ${roleRef.name}`) ? subjects : []).map(
      ({ kind, name, namespace = metadata.namespace }) =>
        kind === 'ServiceAccount' ? `User ${userOfAccount({ namespace, name }).username}` : `${kind} ${name}`,
    ),
  }));
export const BINDINGS = { resource: ROLE_BINDINGS, schema: Binding };

/** What one right comes to for one caller, on one HSMDevice. */
export class Reach {
  readonly device: HSMDevice;
  /** Those whose path grants the caller has. */
  readonly namespaces: string[];
  readonly #user: string;
  readonly #right: Right;

  constructor(device: HSMDevice, { username }: UserInfo, right: Right, namespaces: string[]) {
    this.device = device;
    this.namespaces = namespaces;
    this.#user = username;
    this.#right = right;
  }

  /** It has every path, and may know of every namespace. */
  get isWhole(): boolean {
    return this.namespaces.includes(this.device.metadata.namespace);
  }

  /** The first of its namespaces that is granted the path. */
  namespaceFor(path: string): string | undefined {
    return this.namespaces.find((namespace) => this.#isGranted(namespace, path));
  }

  /** Fails, naming the missing binding, unless it has the path, or with none given any namespace at all. */
  require(path?: string): void {
    const { device, namespaces } = this;
    const own = device.metadata.namespace;
    // A backup holds every path, and a PIN guards them all.
    const needsWhole = this.#right === 'administer';
    if (needsWhole ? this.isWhole : path ? this.namespaceFor(path) : namespaces.length > 0) return;
    const role = `a RoleBinding to ClusterRole hsm-secrets-${ROLE_FOR[this.#right]}`;
    const what = `${this.#user} may not ${this.#right} ${path ? `"${path}" on` : 'secrets of'} HSMDevice ${keyOf(device.metadata)}`;
    const named = [
      path?.split('/').slice(0, -1)[0] ?? [],
      ...(device.spec.access ?? []).map((each) => each.namespaces),
    ];
    const team = path && named.flat().find((each) => !each.includes('*') && this.#isGranted(each, path));
    const where = team ? `namespace ${team}` : path || needsWhole ? `namespace ${own}` : `your namespace, or in ${own}`;
    if (!path || namespaces.length === 0) {
      const whose = namespaces.length > 0 ? `, for a person or an account of ${own}` : '';
      throw new Fault('Forbidden', `${what}; that takes ${role} in ${where}${whose}`);
    }
    const lacks = `it is not granted to namespace "${namespaces.join('", "')}"${this.#writes ? ' for writing' : ''}`;
    const grant = `add it to spec.access of that HSMDevice${this.#writes ? ', with write: true' : ''}`;
    throw new Fault('PathNotGranted', `${what}: ${lacks}; ${grant}, or ask for ${role} in ${where}`);
  }

  get #writes(): boolean {
    return this.#right === 'update' || this.#right === 'delete';
  }

  #isGranted(namespace: string, path: string): boolean {
    return isGranted(this.device, namespace, path, this.#writes);
  }
}

export type Rights = (user: UserInfo, right: Right, device: HSMDevice) => Promise<Reach>;

export function rightsBy(
  kube: Pick<Kube, 'request'>,
  bindings: ReadonlyMap<string, z.infer<typeof Binding>>,
  operatorNamespace: string,
): Rights {
  const shared = { namespace: operatorNamespace, name: CLI_ACCOUNT };

  async function namespacesOf(user: UserInfo, verb: Right, { metadata: device }: HSMDevice): Promise<string[]> {
    const secrets = { group: GROUP, resource: 'hsmdevices', subresource: 'secrets', name: device.name, verb };
    const isAllowedIn = (namespace: string): Promise<boolean> => isAllowed(kube, user, { ...secrets, namespace });
    // A binding beside the HSMDevice gives a person every path, and a ServiceAccount those of its own namespace.
    const own = (await isAllowedIn(device.namespace)) ? [accountOf(user)?.namespace ?? device.namespace] : [];
    if (own.includes(device.namespace)) return own;
    // The cache only says where to ask.
    const names = new Set([`User ${user.username}`, ...(user.groups ?? []).map((group) => `Group ${group}`)]);
    const bound = [...bindings.values()].filter(({ subjects }) => subjects.some((subject) => names.has(subject)));
    const teams = [...new Set(bound.map(({ metadata }) => metadata.namespace))].filter(
      (each) => each !== device.namespace,
    );
    const allowed = await Promise.all(teams.map(async (team) => ((await isAllowedIn(team)) ? [team] : [])));
    return [...own, ...allowed.flat()];
  }

  return async (user, right, device) => {
    const namespaces = await namespacesOf(user, right, device);
    const mint = { resource: 'serviceaccounts', subresource: 'token', verb: 'create', ...shared };
    // Whoever may create the shared account's tokens has its rights anyway, and this way uses them under their own name.
    if (!namespaces.includes(device.metadata.namespace) && (await isAllowed(kube, user, mint)))
      namespaces.push(...(await namespacesOf(userOfAccount(shared), right, device)));
    return new Reach(device, user, right, [...new Set(namespaces)]);
  };
}
