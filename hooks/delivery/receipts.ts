import { EventEmitter } from 'node:events';
import type { ClusterHSMSecret } from '../../api/kinds/cluster-hsm-secret.ts';
import type { HSMSecretStatus } from '../../api/kinds/hsm-secret.ts';
import type { Stored } from '../../api/kube/object.ts';
import { CLUSTER_HSM_SECRETS } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import { marksOf } from './ownership.ts';
import { type Place, placeKey, placeOf } from './target.ts';
import type { WrittenTargets } from './written.ts';
import { ownerOf } from '../runtime/children.ts';
import { Index } from '../runtime/informer-index.ts';
import type { Informer } from '../runtime/informers.ts';

/** One parent's last delivery to something that a workload reads. */
export interface Delivered {
  /** The parent and its target. */
  name: string;
  /** A keyed digest. The part before its last colon is the key's id. */
  checksum: string;
  at: string;
}

/**
 * Parents that share a name and a target are numbered in this order. Workloads record the numbers, so it must not
 * change.
 */
const KIND_ORDER = ['HSMSecret', 'VaultSecret', 'KMSSecret'];
const rankOf = (kind: string): number => (KIND_ORDER.includes(kind) ? KIND_ORDER.indexOf(kind) : KIND_ORDER.length);

/** What the name of each delivery to this place starts with. */
export const receiptPrefix = ({ kind, name }: Place): string => `${kind} ${name} from `;

type Finder = (place: Place) => [parent: Stored, receipt: Omit<Receipt, 'place'>][];

/** One target, as a parent's status records it. */
export interface Receipt {
  place: string;
  checksum: string | undefined;
  at: string | undefined;
}

export function singleReceipt({ status }: Stored & { status?: HSMSecretStatus }): Receipt[] {
  const { kind, namespace, name } = status?.secretRef ?? {};
  return name
    ? [{ place: `${kind}/${namespace}/${name}`, checksum: status?.secretChecksum, at: status?.lastSyncTime }]
    : [];
}

/**
 * Restarts follow the parents' status, which changes only when a delivery has finished. So an edit that is repaired
 * restarts nothing, and no Secret has to be related to a workload.
 */
export class Deliveries extends EventEmitter<{ change: [places: string[]] }> {
  readonly #finders: { kind: string; find: Finder }[] = [];

  follow<P extends Stored>(parents: Informer<P>, receiptsOf: (parent: P) => Receipt[]): void {
    const placesOf = (parent: P): string[] => receiptsOf(parent).map(({ place }) => place);
    const byTarget = new Index(parents, placesOf, (places) => this.emit('change', places));
    this.#add(parents.resource.kind, (at) =>
      byTarget.objects(placeKey(at)).flatMap((parent) => {
        const receipts = receiptsOf(parent).filter(({ place }) => place === placeKey(at));
        return receipts.map((receipt): [P, Receipt] => [parent, receipt]);
      }),
    );
  }

  /** A ClusterHSMSecret's status does not list its copies. Each copy's annotation names it instead. */
  followClusterWide(parents: Informer<ClusterHSMSecret>, written: WrittenTargets): void {
    parents.subscribe((_key, current) => {
      const copies = current ? written.by(ownerOf(CLUSTER_HSM_SECRETS, current)) : [];
      this.emit('change', copies.map(placeOf).map(placeKey));
    });
    this.#add(parents.resource.kind, (at) => {
      const target = written.at(at);
      return Object.entries(target ? marksOf(target) : {}).flatMap(([writer, mark]): ReturnType<Finder> => {
        const parent = parents.items.get(writer.replace(`${CLUSTER_HSM_SECRETS.kind}/`, ''));
        const { secretChecksum: checksum, lastSyncTime } = parent?.status ?? {};
        // Status also records a delivery that this namespace has refused.
        return parent && (mark.checksum ?? checksum) === checksum ? [[parent, { checksum, at: lastSyncTime }]] : [];
      });
    });
  }

  to(place: Place): Delivered[] {
    const names: string[] = [];
    return this.#finders
      .flatMap(({ find }) => find(place))
      .flatMap(([{ metadata }, { checksum, at }]) => {
        if (!checksum || !at) return [];
        const name = `${receiptPrefix(place)}${keyOf(metadata).replace(/^\//, '')}`;
        // Parents of two kinds can share a name and a target. A baseline holds one checksum for each name.
        const twins = names.filter((other) => other === name).length;
        names.push(name);
        return { name: twins > 0 ? `${name} #${twins + 1}` : name, checksum, at };
      });
  }

  #add(kind: string, find: Finder): void {
    this.#finders.push({ kind, find });
    this.#finders.sort((a, b) => rankOf(a.kind) - rankOf(b.kind) || a.kind.localeCompare(b.kind));
  }
}
