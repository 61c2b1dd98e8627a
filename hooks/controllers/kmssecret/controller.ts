import { attempt, Fault } from '../../../api/fault.ts';
import { KMSSecret } from '../../../api/kinds/kms-secret.ts';
import { KMS_SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { fetchTargets } from '../../delivery/fetch-targets.ts';
import type { Receipt } from '../../delivery/receipts.ts';
import { placeKey } from '../../delivery/target.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { ServerAccess } from '../../providers/access/server-access.ts';
import { deliveringController } from '../../providers/controller.ts';
import { infisicalPlan } from '../../providers/infisical/provider.ts';
import { type Plan, SourcePoller } from '../../providers/polling/source-poller.ts';
import type { AnyController } from '../../runtime/controller.ts';
import { Index } from '../../runtime/informer-index.ts';
import { type KmsReading, syncKmsSecret } from './sync.ts';
import { parseTargets, VERSION } from './targets.ts';

/** Only delivered targets count, so that nobody learns of another namespace's workloads. */
const deliveredPlaces = ({ status }: KMSSecret): string[] => status?.targets?.map(placeKey) ?? [];

const receiptsOf = ({ status }: KMSSecret): Receipt[] =>
  status?.targets?.map((target) => ({ place: placeKey(target), checksum: target.checksum, at: target.lastSyncTime })) ??
  [];

/** The provider's plan, and the consent of each namespace that a target is in. A change of consent plans it again. */
function planWithConsent(access: ServerAccess): Plan<KMSSecret, KmsReading> {
  const plan = infisicalPlan(access);
  return async (parent, subscription, cached) => {
    const targets = parseTargets(parent);
    if (targets instanceof Fault) throw targets;
    const refusals = new Map<string, Fault>();
    for (const { at } of targets) {
      const consent = attempt(() =>
        access.requireConsent(subscription, parent.metadata.namespace, at.namespace, ANNOTATION.allowTargetsFrom),
      );
      if (consent instanceof Fault) refusals.set(at.namespace, consent);
    }
    const view = await plan(parent, subscription, cached);
    return () => {
      const { value, fingerprint } = view();
      return { value: { ...value, refusals }, fingerprint: [fingerprint, ...refusals.values()].join('\n') };
    };
  };
}

export function kmsSecretController(dependencies: Dependencies): AnyController {
  const { informers, access, deliveries, workloads, digest } = dependencies;
  const parents = informers.get({ resource: KMS_SECRETS, schema: KMSSecret });
  const byTarget = new Index(parents, deliveredPlaces);
  const usersOf = (parent: KMSSecret): number => workloads.using(deliveredPlaces(parent)).length;
  deliveries.follow(parents, receiptsOf);
  return deliveringController(dependencies, {
    schema: KMSSecret,
    parents,
    provider: new SourcePoller(planWithConsent(access), (result): KmsReading => ({ result })),
    localFingerprint: (parent, written) => `${written} ${usersOf(parent)}`,
    watches: [(changed) => workloads.on('change', (places) => changed(byTarget.keys(places)))],
    async fetchTargets(parent: KMSSecret, reading: KmsReading | undefined) {
      const targets = parseTargets(parent);
      const owner = { resource: KMS_SECRETS, parent, digest, predecessorAnnotation: VERSION };
      const found = await fetchTargets(dependencies, owner, targets instanceof Fault ? [] : targets, {
        mayRead: ({ namespace }) =>
          !!reading && !(reading.result instanceof Fault) && !reading.refusals?.has(namespace),
      });
      return { ...found, workloads: usersOf(parent) };
    },
    decide: syncKmsSecret,
  });
}
