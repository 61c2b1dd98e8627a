import * as z from 'zod';
import { ClusterHSMSecret } from '../../api/kinds/cluster-hsm-secret.ts';
import { HSMSecret } from '../../api/kinds/hsm-secret.ts';
import { ObjectMeta } from '../../api/kube/object.ts';
import { CLUSTER_HSM_SECRETS, HSM_SECRETS, NAMESPACES } from '../../api/kube/resource.ts';

const NONE = Object.freeze({});

/** Drops the long fields that only a hook needs, since there may be tens of thousands of these objects. */
function slim<P extends HSMSecret | ClusterHSMSecret>(parent: P): P {
  const { metadata, spec, status } = parent;
  const sources = spec.sources?.map((source) => ({ ...source, sealed: source.sealed && {} }));
  const from = spec.template?.from?.map(({ configMap }) => ({ configMap }));
  const conditions = status?.conditions?.map((condition) => ({ ...condition, message: '' }));
  return {
    ...parent,
    metadata: { ...metadata, labels: NONE, annotations: NONE },
    spec: { ...spec, sources, template: from && { from } },
    status: status && { ...status, conditions, revision: undefined, hsmChecksum: undefined, lastError: undefined },
  };
}

/** The shared informers that keep less than the whole object. Any other is asked for with its kind's own schema. */
export const SLIM_CACHES = {
  hsmSecrets: { resource: HSM_SECRETS, schema: HSMSecret.transform(slim) },
  clusterHsmSecrets: { resource: CLUSTER_HSM_SECRETS, schema: ClusterHSMSecret.transform(slim) },
  namespaces: { resource: NAMESPACES, schema: z.object({ metadata: ObjectMeta }) },
};
