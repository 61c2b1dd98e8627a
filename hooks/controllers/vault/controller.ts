import { parse } from '../../../api/fault.ts';
import { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import { Vault } from '../../../api/kinds/vault.ts';
import { OPENBAO_SERVERS, VAULTS } from '../../../api/kube/resource.ts';
import type { Dependencies } from '../../dependencies.ts';
import { type Backend, backendRefOf } from '../../providers/vault/backend.ts';
import type { Controller } from '../../runtime/controller.ts';
import { syncVault, type VaultInputs } from './sync.ts';

/** Backends are few and rarely change, so Metacontroller can watch them as related objects. */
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
