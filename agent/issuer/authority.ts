import { hash, X509Certificate } from 'node:crypto';
import pLimit from 'p-limit';
import * as z from 'zod';
import { millisecondsOf } from '../../api/duration.ts';
import { Fault } from '../../api/fault.ts';
import { type HSMIssuerSpec, ISSUER_DEFAULTS, MAX_CERTIFICATE_MS } from '../../api/kinds/hsm-issuer.ts';
import { timestampOf } from '../../api/kinds/kind.ts';
import type { Out } from '../../api/wire/agent.ts';
import type { SigningOrder } from '../../api/wire/issuer.ts';
import type { Opened } from '../discovery/token.ts';
import { SystemRecord } from '../store/system-record.ts';
import type { World } from '../world.ts';
import { BACKDATE_MS, newLeaf, newRequest, newRoot } from './certificates.ts';
import { contains, permits, Scope, scopeOf } from './constraints.ts';
import { readRequest } from './request.ts';
import { authorise } from './rules.ts';
import { findKey, generateKey, type SigningKey } from './signing-key.ts';

const MAX_ROOTS = 16;
/** A root is renewed when this much of its life is left. */
const RENEW_SHARE = 1 / 3;

/** What a token keeps of one issuer. The roots are oldest first, and all of one key. */
const Kept = z.object({
  keyId: z.string(),
  roots: z.array(z.object({ certificate: z.string(), commonName: z.string(), scope: Scope })),
  request: z.object({ pem: z.string(), commonName: z.string() }).optional(),
});
type Kept = z.infer<typeof Kept>;

/** Keys and roots are made one at a time, so that two calls do not each make one. */
const alone = pLimit(1);

const startOf = (pem: string): number => Date.parse(new X509Certificate(pem).validFrom);
const endOf = (pem: string): number => Date.parse(new X509Certificate(pem).validTo);
const idOf = (pem: string): string => new X509Certificate(pem).serialNumber.toLowerCase();

function certificateIn(pem: string, what: string): X509Certificate {
  try {
    return new X509Certificate(pem);
  } catch {
    throw new Fault('InvalidInput', `${what} is not a certificate in PEM`);
  }
}

/** One HSMIssuer on one token. */
export class Authority {
  readonly #opened: Opened;
  readonly #spec: HSMIssuerSpec;
  readonly #label: string;
  readonly #kept: SystemRecord<Kept>;
  readonly #now: number;

  constructor(opened: Opened, name: string, spec: HSMIssuerSpec, world: World) {
    const tag = hash('sha256', name).slice(0, 16);
    [this.#opened, this.#spec, this.#now] = [opened, spec, world.now()];
    this.#label = `hsm-secrets-ca-${tag}`;
    this.#kept = new SystemRecord(opened.storage.store, `/issuer-${tag}`, Kept, world);
  }

  /** It writes to the token only when a key, a root or a request is due. */
  roots(): Promise<Out<'issuerRoots'>> {
    return alone(async () => {
      const key = (await this.#findKey()) ?? (await generateKey(this.#opened, this.#label));
      const before = this.#kept.value ?? { keyId: key.id, roots: [] };
      const kept = await (this.#spec.offlineRoot ? this.#withRequest(before, key) : this.#withCurrentRoot(before, key));
      if (kept !== before) await this.#kept.set(kept);
      const roots = this.#issuersOf(key).map(({ certificate }) => ({
        id: idOf(certificate),
        certificate,
        notAfter: timestampOf(new Date(endOf(certificate))),
      }));
      return { keyId: key.id, roots, request: this.#spec.offlineRoot && kept.request?.pem };
    });
  }

  /** Signs under the newest of the `trusted` roots whose constraints permit the names. */
  async sign(order: SigningOrder, trusted: string[]): Promise<Out<'issuerSign'>> {
    const grant = authorise(this.#spec.allow, await readRequest(order.request), order);
    const key = await this.#findKey();
    const issuer = (key ? this.#issuersOf(key) : []).findLast(
      ({ certificate, scope }) =>
        trusted.includes(idOf(certificate)) && grant.names.every((name) => !scope || permits(scope, name)),
    );
    if (!key || !issuer)
      throw new Fault(
        'RootNotTrusted',
        "no root that permits these names has been in the bundle for the HSMIssuer's trustDelay; wait, or shorten that",
      );
    const leaf = await newLeaf(key, issuer.certificate, grant, this.#now);
    return {
      chain: leaf + (this.#spec.offlineRoot ? issuer.certificate : ''),
      serial: idOf(leaf),
      names: [...new Set([grant.commonName ?? [], ...grant.names.map(({ value }) => value)].flat())],
      notAfter: timestampOf(new Date(endOf(leaf))),
    };
  }

  async #findKey(): Promise<SigningKey | undefined> {
    const { session } = this.#opened;
    const keyId = this.#kept.value?.keyId;
    const key = await findKey(session, this.#label, keyId);
    if (key || keyId === undefined) return key;
    throw new Fault(
      'TokenFailed',
      `token ${session.slot.serial} has lost this issuer's key; initialise it again, and let the pool fill it`,
    );
  }

  /** The certificates of this key that have not ended, oldest first. An offline root's constraints are its own matter. */
  #issuersOf(key: SigningKey): { certificate: string; scope?: Scope }[] {
    const { offlineRoot } = this.#spec;
    if (!offlineRoot)
      return (this.#kept.value?.roots ?? []).filter(({ certificate }) => endOf(certificate) > this.#now);
    const root = certificateIn(offlineRoot.certificate, 'spec.offlineRoot.certificate');
    const own = (offlineRoot.intermediates ?? []).flatMap((pem, at) => {
      const what = `spec.offlineRoot.intermediates[${at}]`;
      const each = certificateIn(pem, what);
      if (!each.ca || !each.verify(root.publicKey))
        throw new Fault('InvalidInput', `${what} is not a CA that the root has signed`);
      const isCurrent = startOf(pem) <= this.#now && this.#now < endOf(pem);
      return each.publicKey.equals(key.publicKey) && isCurrent ? { certificate: each.toString() } : [];
    });
    return own.toSorted((a, b) => endOf(a.certificate) - endOf(b.certificate));
  }

  async #withRequest(kept: Kept, key: SigningKey): Promise<Kept> {
    const { commonName } = this.#spec;
    return kept.request?.commonName === commonName
      ? kept
      : { ...kept, request: { pem: await newRequest(key, commonName), commonName } };
  }

  /** A root stays beside its successor while a certificate of its may be in use. */
  async #withCurrentRoot(kept: Kept, key: SigningKey): Promise<Kept> {
    const {
      commonName,
      allow,
      rootDuration = ISSUER_DEFAULTS.rootDuration,
      trustDelay = ISSUER_DEFAULTS.trustDelay,
    } = this.#spec;
    const [scope, now] = [scopeOf(allow), this.#now];
    const overlapMs = millisecondsOf(trustDelay) + MAX_CERTIFICATE_MS;
    const roots = kept.roots.filter(({ certificate }, at) => {
      const successor = kept.roots[at + 1]?.certificate;
      return now < Math.min(endOf(certificate), successor ? startOf(successor) + overlapMs : Infinity);
    });
    const newest = roots.at(-1);
    const isFresh = (pem: string): boolean =>
      endOf(pem) - now > RENEW_SHARE * (endOf(pem) - startOf(pem) - BACKDATE_MS);
    if (newest?.commonName === commonName && contains(newest.scope, scope) && isFresh(newest.certificate))
      return roots.length < kept.roots.length ? { ...kept, roots } : kept;
    if (roots.length >= MAX_ROOTS)
      throw new Fault(
        'NoRoom',
        `a token keeps at most ${MAX_ROOTS} roots of one issuer; make another HSMIssuer for further names`,
      );
    const certificate = await newRoot(key, commonName, scope, now, millisecondsOf(rootDuration));
    return { ...kept, roots: [...roots, { certificate, commonName, scope }] };
  }
}
