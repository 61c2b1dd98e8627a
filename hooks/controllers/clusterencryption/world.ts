import type { ClusterEncryptionSpec, Mode } from '../../../api/kinds/cluster-encryption.ts';
import { DEFAULT_ENCRYPTION_DIR } from '../../../api/names.ts';
import type { State } from '../../../api/wire/encryption.ts';
import type { ConfigFile } from '../../../api/wire/encryption-file.ts';
import type { StoredKey } from './key-secret.ts';

export interface DesiredState {
  type: Mode;
  resources: string[];
  /** Zero is never. */
  intervalSeconds: number;
  reason: string;
  /** Whom a new kms key would be sealed to. It is empty while that is not known. */
  recipients: string[];
  dir: string;
}

export interface ServerLease {
  name: string;
  version: string;
  host: string;
  renewedAt: Date;
}

/** Everything that the next step is computed from. Any part of it may be out of date. */
export interface World {
  desired: DesiredState;
  /** The Nodes that should run an agent. */
  nodes: string[];
  leases: ServerLease[];
  state: State;
  /** Newest first. */
  keys: StoredKey[];
  /** The ids of key Secrets that are not whole keys. */
  invalidKeys: number[];
  /** What the configuration Secret holds. */
  published: ConfigFile | undefined;
  now: Date;
}

const SECONDS: Partial<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400 };

const secondsIn = (duration: string): number =>
  [...duration.matchAll(/(\d+)(.)/g)].reduce(
    (sum, [, count, unit = '']) => sum + Number(count) * (SECONDS[unit] ?? 0),
    0,
  );

export const desiredStateOf = (spec: ClusterEncryptionSpec, recipients: string[] = []): DesiredState => ({
  type: spec.type,
  resources: [...new Set(spec.resources ?? ['secrets'])],
  intervalSeconds: secondsIn(spec.rotationInterval ?? '7d'),
  reason: spec.rotationReason ?? '',
  recipients: [...new Set(recipients)].toSorted(),
  dir: spec.directory ?? DEFAULT_ENCRYPTION_DIR,
});
