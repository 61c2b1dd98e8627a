import * as z from 'zod';
import { ClusterHSMSecret } from '../../api/kinds/cluster-hsm-secret.ts';
import { HSMSecret } from '../../api/kinds/hsm-secret.ts';
import { ObjectMeta } from '../../api/kube/object.ts';
import { CLUSTER_HSM_SECRETS, HSM_SECRETS, NAMESPACES } from '../../api/kube/resource.ts';

const NONE = Object.freeze({});

/**
 * Drops the long fields that only a hook needs, since there may be tens of thousands of these objects. It edits the parsed
 * object, because V8 would give each spread copy a hidden class of its own.
 */
function slim<P extends HSMSecret | ClusterHSMSecret>(parent: P): P {
  const { metadata, spec, status } = parent;
  metadata.labels = metadata.annotations = NONE;
  for (const source of spec.sources ?? []) source.sealed &&= {};
  const from = spec.template?.from?.map(({ configMap }) => ({ configMap }));
  if (spec.template) spec.template = from && { from };
  for (const condition of status?.conditions ?? []) condition.message = '';
  if (status) status.revision = status.hsmChecksum = status.lastError = undefined;
  return parent;
}

/** The shared informers that keep less than the whole object. Any other is asked for with its kind's own schema. */
export const SLIM_CACHES = {
  hsmSecrets: { resource: HSM_SECRETS, schema: HSMSecret.transform(slim) },
  clusterHsmSecrets: { resource: CLUSTER_HSM_SECRETS, schema: ClusterHSMSecret.transform(slim) },
  namespaces: { resource: NAMESPACES, schema: z.object({ metadata: ObjectMeta }) },
};
