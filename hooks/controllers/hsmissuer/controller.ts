import { Fault } from '../../../api/fault.ts';
import { HSMIssuer } from '../../../api/kinds/hsm-issuer.ts';
import { HSM_ISSUERS } from '../../../api/kube/resource.ts';
import { derivedGauge, type Sample } from '../../../platform/metrics.ts';
import { fetchTargets } from '../../delivery/fetch-targets.ts';
import { namespacesSelected } from '../../delivery/namespaces.ts';
import type { TargetSpec } from '../../delivery/target.ts';
import type { Dependencies } from '../../dependencies.ts';
import { ISSUERS } from '../../providers/hsm/issuing.ts';
import { SLIM_CACHES } from '../../runtime/caches.ts';
import type { Controller } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';
import { Surveys } from './survey.ts';
import { type IssuerInputs, syncIssuer } from './sync.ts';

/** When the first member is left with no root. A root that has a successor does not count. */
function expiryOf({ metadata, status }: HSMIssuer): Sample {
  const ends = new Map<string, number>();
  for (const { tokenId, notAfter, leftAt } of status?.roots ?? [])
    if (!leftAt) ends.set(tokenId, Math.max(ends.get(tokenId) ?? 0, Date.parse(notAfter) / 1000));
  return [{ issuer: metadata.name }, ends.size > 0 ? Math.min(...ends.values()) : undefined];
}

export function issuerController(dependencies: Dependencies): Controller<HSMIssuer, IssuerInputs> {
  const { informers, pools, written, digest, metrics } = dependencies;
  const [parents, namespaces] = [informers.get(ISSUERS), informers.get(SLIM_CACHES.namespaces)];
  const surveys = new Surveys(dependencies);
  const help = "When the first of an HSMIssuer's tokens is left with no root.";
  derivedGauge(metrics.registry, 'hsm_secrets_issuer_root_expiry_timestamp_seconds', help, ['issuer'], () =>
    [...parents.items.values()].map(expiryOf),
  );

  const targetsOf = ({ metadata, spec: { bundle } }: HSMIssuer): TargetSpec[] =>
    (bundle ? namespacesSelected(namespaces, bundle.namespaceSelector) : []).map((namespace) => ({
      at: { kind: 'ConfigMap', namespace, name: bundle?.configMapName ?? `${metadata.name}-ca` },
      policy: 'Owned',
    }));
  function fingerprint(issuer: HSMIssuer): string | undefined {
    const survey = surveys.of(issuer);
    const answers = survey?.members.map(({ member, answer }) => [
      member,
      answer instanceof Fault ? answer.message : answer,
    ]);
    const local = [targetsOf(issuer), written.fingerprint(HSM_ISSUERS, issuer)];
    return survey && fingerprintOf(answers, survey.roster?.stamp, survey.outage?.message, survey.reissue, local);
  }
  return {
    name: 'hsmissuer',
    resource: HSM_ISSUERS,
    schema: HSMIssuer,
    childKinds: [],
    parents,
    watches: [
      (changed) => written.onChange(HSM_ISSUERS, changed),
      (changed) => namespaces.subscribe(() => changed()),
      () =>
        pools.on(
          'change',
          (what) => what === 'everything' && [...parents.items.keys()].forEach((key) => surveys.nudge(key)),
        ),
    ],
    fingerprint,
    jobs: [surveys],
    async fetch(issuer, _children, now) {
      const [survey, observedSource] = [surveys.of(issuer), fingerprint(issuer)];
      const found = await fetchTargets(
        dependencies,
        { resource: HSM_ISSUERS, parent: issuer, digest },
        targetsOf(issuer),
        {},
      );
      return { ...found, issuer, survey, observedSource, now };
    },
    decide: (inputs, refusals) => syncIssuer({ ...inputs, refusals }),
  };
}
