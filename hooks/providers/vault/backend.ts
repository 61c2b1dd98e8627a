import { Fault } from '../../../api/fault.ts';
import { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import { Vault } from '../../../api/kinds/vault.ts';
import { OPENBAO_SERVERS, REMOTE_OPENBAOS, type Resource, VAULTS } from '../../../api/kube/resource.ts';
import { GROUP, keyOf, type ObjectName } from '../../../api/names.ts';
import type { Verdict } from '../../runtime/conditions.ts';
import type { Informers } from '../../runtime/informers.ts';
import type { Subscription, Topics } from '../polling/subscription.ts';

export type Backend =
  { kind: 'OpenBaoServer'; object: OpenBaoServer } | { kind: 'RemoteOpenBao'; object: RemoteOpenBao };

interface BackendRef extends ObjectName {
  resource: Resource;
}

const unbound = (reason: string, message: string): Verdict => ({ status: 'False', reason, message });

/** The backend that a Vault names, or why it names none. */
export function backendRefOf({ metadata, spec: { backendRef = {} } }: Vault): BackendRef | Verdict {
  const { kind } = backendRef;
  const [group, workspace, name] = [backendRef.group, backendRef.workspace, backendRef.name].map((text) =>
    text?.trim(),
  );
  const resource = [OPENBAO_SERVERS, REMOTE_OPENBAOS].find((each) => each.kind === kind);
  if (group && group !== GROUP) return unbound('UnsupportedGroup', `backendRef.group must be ${GROUP}, or empty`);
  if (workspace)
    return unbound('CrossWorkspace', 'a backend must be in the same namespace; remove backendRef.workspace');
  if (!name) return unbound('NoBackendRef', 'backendRef.name is empty; name a backend');
  if (!resource) return unbound('UnsupportedKind', 'backendRef.kind must be OpenBaoServer or RemoteOpenBao');
  return { resource, namespace: metadata.namespace, name };
}

export const notFound = ({ resource, name }: BackendRef): Verdict =>
  unbound('BackendNotFound', `there is no ${resource.kind} ${name.slice(0, 253)} in this namespace; create it`);

/** Gives a function that finds a Vault's backend, and has the parent planned again when either of them changes. */
export function backendFinder(
  informers: Informers,
  topics: Topics,
): (subscription: Subscription, vault: ObjectName) => Backend {
  const vaults = informers.get({ resource: VAULTS, schema: Vault });
  const remotes = informers.get({ resource: REMOTE_OPENBAOS, schema: RemoteOpenBao });
  const servers = informers.get({ resource: OPENBAO_SERVERS, schema: OpenBaoServer });
  for (const informer of [vaults, remotes, servers])
    informer.subscribe((key: string) => topics.announce(`${informer.resource.kind} ${key}`));

  return (subscription, name) => {
    topics.join(subscription, `${VAULTS.kind} ${keyOf(name)}`);
    const vault = vaults.items.get(keyOf(name));
    if (!vault) throw new Fault('VaultNotFound', `there is no Vault ${name.name} in this namespace; create it`);
    const ref = backendRefOf(vault);
    if ('resource' in ref) {
      topics.join(subscription, `${ref.resource.kind} ${keyOf(ref)}`);
      const [own, remote] = [servers.items.get(keyOf(ref)), remotes.items.get(keyOf(ref))];
      if (ref.resource === OPENBAO_SERVERS && own) return { kind: 'OpenBaoServer', object: own };
      if (ref.resource === REMOTE_OPENBAOS && remote) return { kind: 'RemoteOpenBao', object: remote };
    }
    const { message } = 'resource' in ref ? notFound(ref) : ref;
    throw new Fault('BackendUnbound', `Vault ${name.name} has no backend: ${message}`);
  };
}
