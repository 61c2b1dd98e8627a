import {
  CLUSTER_ENCRYPTIONS,
  KMS_SECRETS,
  OPENBAO_SERVERS,
  REMOTE_OPENBAOS,
  type Resource,
  VAULT_SECRETS,
  VAULTS,
} from './kube/resource.ts';
import { GROUP } from './names.ts';

/** On each manifest that only one part needs. */
export const PART_LABEL = `${GROUP}/part`;

/** What an install may leave out, with the kinds of each. */
export const PARTS: Record<string, Resource[]> = {
  kms: [KMS_SECRETS],
  vault: [VAULTS, REMOTE_OPENBAOS, VAULT_SECRETS, OPENBAO_SERVERS],
  encryption: [CLUSTER_ENCRYPTIONS],
};

export const partOf = (resource: Resource): string | undefined =>
  Object.keys(PARTS).find((part) => PARTS[part]?.includes(resource));
