import { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { KubeObject, Secret, type Stored } from '../../../api/kube/object.ts';
import { NAMESPACES, OPENBAO_SERVERS, PODS, SECRETS } from '../../../api/kube/resource.ts';
import { keyOf } from '../../../api/names.ts';
import { SERVER_LABEL, tlsName } from '../../../api/wire/openbao-names.ts';
import { Watch } from '../../../platform/kube/watch.ts';
import type { Setup, Started } from '../../runtime/setup.ts';
import type { Controller } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { occupantsOf } from '../../runtime/named-children.ts';
import { hookOf, sameJson } from '../../runtime/shell.ts';
import { Waker } from '../../runtime/waker.ts';
import { certificateIn } from './certificate.ts';
import { CHILDREN } from './children.ts';
import { isMarked } from './marks.ts';
import { statusOf } from './status.ts';
import { MemberPod } from './supplies.ts';
import { type ServerInputs, syncServer } from './sync.ts';
import { Tenders } from './tenders.ts';

/** The hook only reports, and returns children. Whatever talks to a server runs in the background, where the engine leads. */
export async function startOpenBao({ kube, pools, digest, leads }: Setup): Promise<Started> {
  const servers = new Watch(kube, { resource: OPENBAO_SERVERS, schema: OpenBaoServer });
  const secrets = new Watch(kube, { resource: SECRETS, schema: Secret, labelSelector: SERVER_LABEL });
  const pods = new Watch(kube, { resource: PODS, schema: MemberPod, labelSelector: SERVER_LABEL });
  await Promise.all([servers.synced, secrets.synced, pods.synced]);

  function certificateOf(server: OpenBaoServer): string | undefined {
    const { namespace, name } = server.metadata;
    const secret = secrets.items.get(keyOf({ namespace, name: tlsName(name) }));
    return secret && isMarked(secret, server) ? certificateIn(secret)?.fingerprint256 : undefined;
  }

  const tenders: Tenders = new Tenders(
    { kube, secrets: secrets.items, pods: pods.items, choose: (ref) => pools.choose(ref) },
    servers.items,
    leads,
    (key) => waker.check([key]),
  );
  const waker = new Waker({
    kube,
    resource: OPENBAO_SERVERS,
    parents: servers.items,
    leads,
    news(server) {
      const findings = tenders.findingsOf(server);
      // A fixed time, so that the same news keeps the same name.
      const status = findings && statusOf({ server, findings, certificate: certificateOf(server), now: new Date(0) });
      return !status || sameJson(status, server.status) ? undefined : fingerprintOf(status, server.status);
    },
  });

  servers.subscribe((key, current, previous) => {
    const [now, before] = [current, previous].map((each) => `${each?.metadata.uid} ${each?.metadata.generation}`);
    if (now !== before) tenders.nudge(key);
    waker.check([key]);
  });
  const touched = (_key: string, current: Stored | undefined, previous: Stored | undefined): void => {
    const { namespace = '', labels = {} } = (current ?? previous)?.metadata ?? {};
    tenders.nudge(keyOf({ namespace, name: labels[SERVER_LABEL] ?? '' }));
  };
  secrets.subscribe(touched);
  pods.subscribe(touched);

  const controller: Controller<OpenBaoServer, ServerInputs> = {
    name: 'openbaoserver',
    resource: OPENBAO_SERVERS,
    schema: OpenBaoServer,
    childKinds: [...new Set(CHILDREN.map(({ resource }) => resource))],
    decide: syncServer,
    async fetch(server, children, now) {
      const occupants = await occupantsOf(kube, server, CHILDREN, children);
      const namespace = await kube.get(NAMESPACES, { name: server.metadata.namespace }, KubeObject);
      const [findings, certificate] = [tenders.findingsOf(server), certificateOf(server)];
      return { server, children, occupants, namespace, findings, certificate, digest, now };
    },
  };

  return {
    hooks: [hookOf(controller, kube)],
    kinds: { OpenBaoServer: servers.items },
    wakeAll() {
      for (const key of servers.items.keys()) tenders.nudge(key);
    },
  };
}
