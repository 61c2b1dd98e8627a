import { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import { REMOTE_OPENBAOS } from '../../../api/kube/resource.ts';
import type { Dependencies } from '../../dependencies.ts';
import { SourcePoller } from '../../providers/polling/source-poller.ts';
import { sourceFingerprint, sourceStatus } from '../../providers/provider.ts';
import type { Controller } from '../../runtime/controller.ts';
import { probePlan, type RemoteInputs, syncRemote, unreachable } from './sync.ts';

export function remoteOpenBaoController(dependencies: Dependencies): Controller<RemoteOpenBao, RemoteInputs> {
  const { informers, access, connections, digest } = dependencies;
  const probes = new SourcePoller(probePlan(access, connections), unreachable);
  return {
    name: 'remoteopenbao',
    resource: REMOTE_OPENBAOS,
    schema: RemoteOpenBao,
    parents: informers.get({ resource: REMOTE_OPENBAOS, schema: RemoteOpenBao }),
    fingerprint(parent) {
      const probed = probes.fingerprint(parent);
      return probed && sourceFingerprint(digest, parent, probed);
    },
    jobs: probes.jobs,
    async fetch(parent, _children, now) {
      const probed = await probes.read(parent);
      return { parent, seen: probed && { value: probed.value, observed: sourceStatus(digest, parent, probed) }, now };
    },
    decide: syncRemote,
  };
}
