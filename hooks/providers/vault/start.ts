import { Fault, parse } from '../../../api/fault.ts';
import { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import { Vault } from '../../../api/kinds/vault.ts';
import { VaultSecret } from '../../../api/kinds/vault-secret.ts';
import { OPENBAO_SERVERS, REMOTE_OPENBAOS, SECRETS, VAULT_SECRETS, VAULTS } from '../../../api/kube/resource.ts';
import { keyOf } from '../../../api/names.ts';
import { Watch } from '../../../platform/kube/watch.ts';
import { Follower } from '../remote/follower.ts';
import type { Remote } from '../remote/remote.ts';
import type { Hold } from '../remote/shared.ts';
import { type Supplies, targetSignal, targetsOf } from '../../controllers/hsmsecret/controller.ts';
import type { Setup, Started } from '../../runtime/setup.ts';
import type { Controller } from '../../runtime/controller.ts';
import { hookOf } from '../../runtime/shell.ts';
import { type Backend, backendRefOf, notFound, syncVault, type VaultInputs } from './binding.ts';
import { Connections } from './connections.ts';
import { type RemoteInputs, remotePlanner, syncRemote } from './remote.ts';
import { asDelivering, secretPlanner, syncVaultSecret, type VaultSecretInputs } from './secret.ts';

/** Backends are few and quiet, so they can be related objects. */
const VAULT_CONTROLLER: Controller<Vault, VaultInputs> = {
  name: 'vault',
  resource: VAULTS,
  schema: Vault,
  decide: syncVault,
  related(vault) {
    const ref = backendRefOf(vault);
    return 'resource' in ref ? [ref] : [];
  },
  async fetch(vault, _children, now, [related]) {
    const backend: Backend | undefined =
      related?.['kind'] === OPENBAO_SERVERS.kind
        ? { kind: 'OpenBaoServer', object: parse(OpenBaoServer, related, 'the backend') }
        : related && { kind: 'RemoteOpenBao', object: parse(RemoteOpenBao, related, 'the backend') };
    return { vault, backend, now };
  },
};

/** Vault, RemoteOpenBao and VaultSecret. */
export async function startVault(
  setup: Setup,
  supplies: Supplies,
  remote: Remote,
): Promise<Started & { secrets: Watch<VaultSecret> }> {
  const { kube, digest } = setup;
  const vaults = new Watch(kube, { resource: VAULTS, schema: Vault });
  const remotes = new Watch(kube, { resource: REMOTE_OPENBAOS, schema: RemoteOpenBao });
  const servers = new Watch(kube, { resource: OPENBAO_SERVERS, schema: OpenBaoServer });
  const secrets = new Watch(kube, { resource: VAULT_SECRETS, schema: VaultSecret });
  await Promise.all([vaults, remotes, servers, secrets].map(({ synced }) => synced));
  for (const [kind, watch] of Object.entries({ Vault: vaults, RemoteOpenBao: remotes, OpenBaoServer: servers }))
    watch.subscribe((key: string) => remote.topics.announce(`${kind} ${key}`));

  function backendOf({ metadata: { namespace }, spec: { vaultRef } }: VaultSecret, hold: Hold): Backend {
    const key = keyOf({ namespace, name: vaultRef.name });
    remote.topics.join(hold, `Vault ${key}`);
    const vault = vaults.items.get(key);
    if (!vault) throw new Fault('VaultNotFound', `there is no Vault ${vaultRef.name} in this namespace; create it`);
    const ref = backendRefOf(vault);
    if ('resource' in ref) {
      remote.topics.join(hold, `${ref.resource.kind} ${keyOf(ref)}`);
      const [own, other] = [servers.items.get(keyOf(ref)), remotes.items.get(keyOf(ref))];
      if (ref.resource === OPENBAO_SERVERS && own) return { kind: 'OpenBaoServer', object: own };
      if (ref.resource === REMOTE_OPENBAOS && other) return { kind: 'RemoteOpenBao', object: other };
    }
    throw new Fault(
      'BackendUnbound',
      `Vault ${vaultRef.name} has no backend: ${('resource' in ref ? notFound(ref) : ref).message}`,
    );
  }

  const connections = new Connections(remote);
  const probes = new Follower(setup, {
    resource: REMOTE_OPENBAOS,
    parents: remotes,
    plan: remotePlanner(remote, connections),
  });
  const reads = new Follower(setup, {
    resource: VAULT_SECRETS,
    parents: secrets,
    plan: secretPlanner(connections, backendOf),
    ownSignal: (parent) => targetSignal(supplies.written, VAULT_SECRETS, parent),
  });
  supplies.written.onChange(VAULT_SECRETS, (keys) => reads.waker.check(keys));

  const remoteController: Controller<RemoteOpenBao, RemoteInputs> = {
    name: 'remoteopenbao',
    resource: REMOTE_OPENBAOS,
    schema: RemoteOpenBao,
    decide: syncRemote,
    fetch: async (parent, _children, now) => ({ parent, seen: await probes.see(parent), now }),
  };
  const secretController: Controller<VaultSecret, VaultSecretInputs> = {
    name: 'vaultsecret',
    resource: VAULT_SECRETS,
    schema: VaultSecret,
    childKinds: [SECRETS],
    decide: syncVaultSecret,
    async fetch(stored, children, now) {
      const [parent, seen] = [asDelivering(stored), await reads.see(stored)];
      const { value = new Fault('ServerTimeout', 'the first read is under way'), signal = '' } = seen ?? {};
      const source = {
        ...(value instanceof Fault ? { result: value, deleted: false } : value),
        signal,
        unforeseen: false,
      };
      const found = await targetsOf(supplies, VAULT_SECRETS, parent, source, children);
      return { resource: VAULT_SECRETS, stored, parent, seen, source, signal, ...found, digest, now };
    },
  };

  return {
    hooks: [hookOf(VAULT_CONTROLLER, kube), hookOf(remoteController, kube), hookOf(secretController, kube)],
    kinds: { Vault: vaults.items, RemoteOpenBao: remotes.items, VaultSecret: secrets.items },
    wakeAll: () => [probes, reads].forEach((follower) => follower.followAll()),
    secrets,
  };
}
