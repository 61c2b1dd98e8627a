import { type LabelSelector, selects } from '../../api/kinds/cluster-hsm-secret.ts';
import type { Stored } from '../../api/kube/object.ts';
import type { Informer } from '../runtime/informers.ts';

/** A namespace that is being deleted takes no new object. */
export const namespacesSelected = ({ items }: Informer<Stored>, selector: LabelSelector): string[] =>
  [...items.values()]
    .flatMap(({ metadata }) => (!metadata.deletionTimestamp && selects(selector, metadata.labels) ? metadata.name : []))
    .toSorted();
