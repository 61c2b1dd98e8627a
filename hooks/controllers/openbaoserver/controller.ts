import type { X509Certificate } from 'node:crypto';
import { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { KubeObject, type Stored } from '../../../api/kube/object.ts';
import { NAMESPACES, OPENBAO_SERVERS, PODS } from '../../../api/kube/resource.ts';
import { keyOf } from '../../../api/names.ts';
import { attemptIn, SERVER_LABEL, tlsName } from '../../../api/wire/openbao-names.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { jsonFingerprint } from '../../runtime/digest.ts';
import { occupantsOf } from '../../runtime/named-children.ts';
import { type JobContext, ParentJobs } from '../../runtime/parent-jobs.ts';
import { certificateIn } from './certificate.ts';
import { CHILDREN } from './children.ts';
import { isMarked } from './marks.ts';
import { SecretCache } from './secret-cache.ts';
import { statusOf } from './status.ts';
import { MemberPod, type ServerDependencies } from './round.ts';
import { type ServerInputs, syncServer } from './sync.ts';
import { type Findings, ServerReconciler } from './reconciler.ts';

/** The hook only reports status and returns children. Every call to a server is made by that server's background job. */
export function openBaoServerController(dependencies: Dependencies): Controller<OpenBaoServer, ServerInputs> {
  const { kube, informers, pools, digest } = dependencies;
  const servers = informers.get({ resource: OPENBAO_SERVERS, schema: OpenBaoServer });
  const secrets = new SecretCache(kube, informers, servers);
  const pods = informers.get({ resource: PODS, schema: MemberPod, labelSelector: SERVER_LABEL });

  function certificateOf(server: OpenBaoServer): X509Certificate | undefined {
    const { namespace, name } = server.metadata;
    const secret = secrets.get(keyOf({ namespace, name: tlsName(name) }));
    return secret && isMarked(secret, server) ? certificateIn(secret) : undefined;
  }

  const shared: ServerDependencies = {
    kube,
    secrets,
    pods: pods.items,
    choose: (ref) => pools.choose(ref),
  };
  const reconcilers = new ParentJobs(
    'reconciling an OpenBaoServer',
    (job: JobContext<OpenBaoServer>) => new ServerReconciler(shared, job),
  );
  function findingsOf(server: OpenBaoServer): Findings | undefined {
    const findings = reconcilers.get(server)?.findings;
    return findings?.generation === server.metadata.generation ? findings : undefined;
  }
  const triggerOwner = (_key: string, current: Stored | undefined, previous: Stored | undefined): void => {
    const { namespace = '', labels = {} } = (current ?? previous)?.metadata ?? {};
    reconcilers.trigger(keyOf({ namespace, name: labels[SERVER_LABEL] ?? '' }));
  };
  secrets.informer.subscribe(triggerOwner);
  pods.subscribe(triggerOwner);

  return {
    name: 'openbaoserver',
    resource: OPENBAO_SERVERS,
    schema: OpenBaoServer,
    childKinds: [...new Set(CHILDREN.map(({ resource }) => resource))],
    parents: servers,
    fingerprint(server) {
      const findings = findingsOf(server);
      // The status itself, decided at a fixed time so that the same state keeps the same fingerprint.
      return (
        findings &&
        jsonFingerprint(
          statusOf({ server, findings, certificate: certificateOf(server)?.fingerprint256, now: new Date(0) }),
        )
      );
    },
    recordedFingerprint: ({ status }) => jsonFingerprint(status),
    jobs: [reconcilers],
    decide: syncServer,
    async fetch(server, children, now) {
      const occupants = await occupantsOf(kube, server, CHILDREN, children);
      const namespace = await kube.get(NAMESPACES, { name: server.metadata.namespace }, KubeObject);
      await secrets.load(server);
      const [findings, issued] = [findingsOf(server), certificateOf(server)];
      const [certificate, attempt] = [issued?.fingerprint256, attemptIn(issued?.issuer)];
      return { server, children, occupants, namespace, findings, certificate, attempt, digest, now };
    },
  };
}
