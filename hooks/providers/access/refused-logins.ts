import * as z from 'zod';
import { jsonAnnotation, KubeObject } from '../../../api/kube/object.ts';
import { LEASES } from '../../../api/kube/resource.ts';
import { GROUP, type ObjectName } from '../../../api/names.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { logFault } from '../../../platform/log.ts';
import type { Digest } from '../../runtime/digest.ts';

const Refusals = z.object({ failures: z.int(), failedAt: z.number() });
export type Refusals = z.infer<typeof Refusals>;

/** Longer than any server's count lasts. */
const KEPT_MS = 3600_000;

/**
 * Each account's count of refused logins, for the process that comes after this one. They are the annotations of one
 * Lease. If the API server does not answer, the count in memory is all that there is.
 */
export class RefusedLogins {
  readonly #kube: Pick<Kube, 'get' | 'create' | 'patch'>;
  readonly #at: ObjectName;
  readonly #digest: Digest;

  constructor(kube: Pick<Kube, 'get' | 'create' | 'patch'>, namespace: string, digest: Digest) {
    this.#kube = kube;
    this.#at = { namespace, name: 'hsm-secrets-refused-logins' };
    this.#digest = digest;
  }

  async read(account: string): Promise<Refusals | undefined> {
    const lease = await this.#kube.get(LEASES, this.#at, KubeObject).catch(() => undefined);
    return lease && jsonAnnotation(lease, this.#nameOf(account), Refusals);
  }

  async write(account: string, { failures, failedAt }: Refusals): Promise<void> {
    try {
      const lease = await this.#kube.get(LEASES, this.#at, KubeObject);
      if (!lease) await this.#kube.create(LEASES, { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata: this.#at });
      const expired = Object.keys(lease?.metadata.annotations ?? {}).filter(
        (name) => lease && (jsonAnnotation(lease, name, Refusals)?.failedAt ?? Infinity) < Date.now() - KEPT_MS,
      );
      const annotations = {
        ...Object.fromEntries(expired.map((name) => [name, null])),
        [this.#nameOf(account)]: JSON.stringify({ failures, failedAt }),
      };
      await this.#kube.patch(LEASES, this.#at, { metadata: { annotations } });
    } catch (error) {
      logFault(error, 'the count of refused logins could not be stored');
    }
  }

  #nameOf(account: string): string {
    return `${GROUP}/${this.#digest(this.#at, account).slice(-32)}`;
  }
}
