import { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import { REMOTE_OPENBAOS } from '../../../api/kube/resource.ts';
import type { Dependencies } from '../../dependencies.ts';
import { Follower } from '../../providers/remote/follower.ts';
import type { Controller } from '../../runtime/controller.ts';
import { type RemoteInputs, remotePlanner, syncRemote } from './sync.ts';

export function remoteOpenBaoController(dependencies: Dependencies): Controller<RemoteOpenBao, RemoteInputs> {
  const { informers, remote, connections, digest } = dependencies;
  const probes = new Follower(digest, { plan: remotePlanner(remote, connections) });
  return {
    name: 'remoteopenbao',
    resource: REMOTE_OPENBAOS,
    schema: RemoteOpenBao,
    parents: informers.get({ resource: REMOTE_OPENBAOS, schema: RemoteOpenBao }),
    fingerprint: (parent) => probes.fingerprint(parent),
    jobs: [probes],
    fetch: async (parent, _children, now) => ({ parent, seen: await probes.see(parent), now }),
    decide: syncRemote,
  };
}
