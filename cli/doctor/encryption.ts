import { Fault, isFault, Reason } from '../../api/fault.ts';
import { ClusterEncryption, ENCRYPTION_NAME } from '../../api/kinds/cluster-encryption.ts';
import type { HSMDevice } from '../../api/kinds/hsm-device.ts';
import type { Condition } from '../../api/kinds/kind.ts';
import { CLUSTER_ENCRYPTIONS } from '../../api/kube/resource.ts';
import { keyOf } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { usableOf } from '../../platform/recipients.ts';

/** The ClusterEncryption's conditions, or why there are none. */
async function fetchConditions(kube: Kube): Promise<Condition[] | string> {
  try {
    const found = await kube.get(CLUSTER_ENCRYPTIONS, { name: ENCRYPTION_NAME }, ClusterEncryption);
    return found ? (found.status?.conditions ?? []) : 'there is no ClusterEncryption';
  } catch (error) {
    if (isFault(error, 'Forbidden')) return 'not checked, since you may not read ClusterEncryptions';
    throw error;
  }
}

const faultOf = ({ reason, message }: Condition, otherwise: Reason): Fault =>
  new Fault(Reason.safeParse(reason).data ?? otherwise, `ClusterEncryption ${ENCRYPTION_NAME}: ${message}`);

export async function checkEncryption(kube: Kube): Promise<string> {
  const conditions = await fetchConditions(kube);
  if (typeof conditions === 'string') return conditions;
  const [cold, ready] = ['CanStartCold', 'Ready'].map((wanted) => conditions.find(({ type }) => type === wanted));
  const failed = [cold, ready].find((each) => each?.status === 'False') ?? (ready?.reason === cold?.reason && cold);
  if (failed) throw faultOf(failed, 'CannotStartCold');
  return [ready?.message ?? 'it has no status yet', cold?.message ?? []].flat().join('; ');
}

/** Without a recovery key, a pool risks its backups. Under `kms` it risks the cluster, and that is a failure. */
export async function checkRecoveryKey(kube: Kube, devices: HSMDevice[]): Promise<string> {
  const conditions = await fetchConditions(kube);
  const recoverable =
    typeof conditions === 'string' ? undefined : conditions.find(({ type }) => type === 'Recoverable');
  if (recoverable?.status === 'False') throw faultOf(recoverable, 'NoRecoveryKey');
  const without = devices.find(({ spec }) => usableOf(spec.recoveryRecipients).length === 0);
  if (!without) return 'each HSMDevice has a recovery key';
  return `HSMDevice ${keyOf(without.metadata)} has no recovery key, so only its tokens open its backups; see docs/backup.md`;
}
