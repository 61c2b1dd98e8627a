import { Fault, parse } from '../../../api/fault.ts';
import { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import { Vault } from '../../../api/kinds/vault.ts';
import { VaultSecret } from '../../../api/kinds/vault-secret.ts';
import { OPENBAO_SERVERS, REMOTE_OPENBAOS, SECRETS, VAULT_SECRETS, VAULTS } from '../../../api/kube/resource.ts';
import { keyOf } from '../../../api/names.ts';
import { Follower } from '../remote/follower.ts';
import type { Hold } from '../remote/shared.ts';
import { targetSignal } from '../../controllers/hsmsecret/wake.ts';
import { targetsOf } from '../../controllers/hsmsecret/controller.ts';
import type { Controller } from '../../runtime/controller.ts';
import type { Dependencies } from '../../dependencies.ts';
import { type Backend, backendRefOf, notFound, syncVault, type VaultInputs } from './binding.ts';
import { asDelivering, secretPlanner, syncVaultSecret, type VaultSecretInputs } from './secret.ts';

/** Backends are few and quiet, so they can be related objects. */
export const vaultController = ({ informers }: Dependencies): Controller<Vault, VaultInputs> => ({
  name: 'vault',
  resource: VAULTS,
  schema: Vault,
  parents: informers.get({ resource: VAULTS, schema: Vault }),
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
});

export function vaultSecretController(dependencies: Dependencies): Controller<VaultSecret, VaultSecretInputs> {
  const { informers, remote, connections, written, digest } = dependencies;
  const vaults = informers.get({ resource: VAULTS, schema: Vault });
  const remotes = informers.get({ resource: REMOTE_OPENBAOS, schema: RemoteOpenBao });
  const servers = informers.get({ resource: OPENBAO_SERVERS, schema: OpenBaoServer });
  const secrets = informers.get({ resource: VAULT_SECRETS, schema: VaultSecret });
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

  const reads = new Follower(digest, {
    plan: secretPlanner(connections, backendOf),
    ownSignal: (parent) => targetSignal(written, VAULT_SECRETS, parent),
  });

  return {
    name: 'vaultsecret',
    resource: VAULT_SECRETS,
    schema: VaultSecret,
    childKinds: [SECRETS],
    parents: secrets,
    watches: [(changed) => written.onChange(VAULT_SECRETS, changed)],
    fingerprint: (parent) => reads.fingerprint(parent),
    jobs: [reads],
    decide: syncVaultSecret,
    async fetch(stored, children, now) {
      const [parent, seen] = [asDelivering(stored), await reads.see(stored)];
      const { value = new Fault('ServerTimeout', 'the first read is under way'), signal = '' } = seen ?? {};
      const source = {
        ...(value instanceof Fault ? { result: value, deleted: false } : value),
        signal,
        unforeseen: false,
      };
      const found = await targetsOf(dependencies, VAULT_SECRETS, parent, source, children);
      return { resource: VAULT_SECRETS, stored, parent, seen, source, signal, ...found, digest, now };
    },
  };
}
