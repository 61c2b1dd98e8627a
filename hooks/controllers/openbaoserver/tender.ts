import { Fault, isFault } from '../../../api/fault.ts';
import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { SHARES_KEY } from '../../../api/wire/openbao-names.ts';
import { ensureCertificate } from './certificate.ts';
import { Chore, faultOf } from './chore.ts';
import { applyDeclaration, requireReviewer, reviewsTokens } from './declaration.ts';
import { collect, initialise } from './initialise.ts';
import { base64Of, cachedSecret, changeSecret } from './kept.ts';
import { about, probeMembers, type Seen, type Up } from './members.ts';
import { safeguard } from './safeguard.ts';
import { loadShares, type Shares } from './shares.ts';
import { nextStep } from './step.ts';
import { poolOf, type Round, type Supplies } from './supplies.ts';

const UNSEAL_PACE = { repeatMs: 1000, retryMs: 5000 };
/** Nothing announces that someone has edited a policy or a role in the server. */
const DECLARE_PACE = { repeatMs: 300_000, retryMs: 30_000 };
const SAFEGUARD_PACE = { repeatMs: Infinity, retryMs: 30_000 };

/** What a round found. A result that is absent is not known yet. */
export interface Findings {
  generation: number | undefined;
  shares?: Pick<Shares, 'ca' | 'clusterId' | 'stored'>;
  members: Seen[];
  /** What stopped the round. */
  fault?: Fault;
  /** Why members could not be unsealed. */
  unsealing: Fault[];
  synced?: true | Fault | undefined;
  recoverable?: string | Fault | undefined;
}

/** Looks after one server, a round at a time. All that it remembers is the results of its chores. */
export class Tender {
  findings: Findings | undefined;
  readonly #supplies: Supplies;
  readonly #latest: () => OpenBaoServer | undefined;
  readonly #again: () => void;
  readonly #found: () => void;
  readonly #unsealing = new Map<string, Chore<unknown>>();
  readonly #declaring: Chore<true>;
  readonly #safeguarding: Chore<string>;
  #mayReview = false;

  /** `again` asks for another round at once, and `found` is told of new findings. */
  constructor(supplies: Supplies, latest: () => OpenBaoServer | undefined, again: () => void, found: () => void) {
    this.#supplies = supplies;
    this.#latest = latest;
    this.#again = again;
    this.#found = found;
    this.#declaring = new Chore(DECLARE_PACE, again);
    this.#safeguarding = new Chore(SAFEGUARD_PACE, again);
  }

  async round(): Promise<void> {
    const server = this.#latest();
    if (!server) return;
    const findings: Findings = { generation: server.metadata.generation, members: [], unsealing: [] };
    try {
      if ((await this.#tend({ ...this.#supplies, server }, findings)) === 'again') return this.#again();
    } catch (error) {
      // The write that overtook this round brings the next.
      if (isFault(error, 'Superseded')) return;
      findings.fault = faultOf(error, 'tending an OpenBaoServer failed');
    }
    this.#publish(findings);
  }

  /** Resolves once the chores under way have ended. */
  async settled(): Promise<void> {
    await Promise.all(
      [this.#declaring, this.#safeguarding, ...this.#unsealing.values()].map((chore) => chore.settled()),
    );
  }

  #publish(findings: Findings): void {
    this.findings = findings;
    this.#found();
  }

  async #tend(round: Round, findings: Findings): Promise<'again' | undefined> {
    const shares = (findings.shares = await loadShares(round));
    findings.members = await probeMembers(round, shares.ca);
    if (shares.stored) findings.recoverable = this.#safeguard(round, shares);
    else if (shares.attempted && (await collect(round, shares))) return 'again';
    await ensureCertificate(round, shares);

    // Someone who suspends and then seals may have done both while the members were being asked.
    if (this.#latest()?.metadata.generation !== findings.generation) return 'again';
    if (round.server.spec.suspend) return undefined;
    const next = nextStep(shares, findings.members);
    if (next.step === 'refuse') throw next.fault;
    if (next.step === 'initialise') {
      // An attempt that keeps failing goes on showing why.
      if (!shares.attempted)
        this.#publish({ ...findings, fault: new Fault('Initializing', 'it is being initialised') });
      return initialise(round, shares, next.member).then(() => 'again');
    }

    for (const [name, chore] of this.#unsealing) if (!next.unseal.some((each) => each.name === name)) chore.forget();
    findings.unsealing = next.unseal.flatMap((member) => this.#unseal(round, shares, member, next.active) ?? []);
    const clusterId = next.active?.health.cluster_id;
    if (!next.active || !clusterId) return undefined;
    if (!shares.clusterId) {
      await changeSecret(round, shares.secret, { [SHARES_KEY.clusterId]: base64Of(clusterId) });
      return 'again';
    }
    findings.synced = this.#declare(round, shares, next.active);
    return undefined;
  }

  #unseal(round: Round, shares: Shares, { name, ip }: Up, active: Up | undefined): Fault | undefined {
    const chore = this.#unsealing.get(name) ?? new Chore<unknown>(UNSEAL_PACE, this.#again);
    this.#unsealing.set(name, chore);
    const result = chore.poll(ip, [...inputsOf(round, shares), active?.ip], async () =>
      poolOf(round).client.call('openBaoUnseal', { ...shares.envelope, ip, leader: active?.ip }),
    );
    return result instanceof Fault ? about(`${name} stays sealed`, result) : undefined;
  }

  #declare(round: Round, shares: Shares, active: Up): Findings['synced'] {
    const { metadata, spec } = round.server;
    const logins = spec.declared?.appRoles?.map(
      ({ secretName = '' }) => cachedSecret(round, secretName)?.metadata.resourceVersion,
    );
    return this.#declaring.poll(`${metadata.generation}`, [...inputsOf(round, shares), active.ip, logins], async () => {
      await applyDeclaration(round, shares, active);
      if (reviewsTokens(round.server) && !this.#mayReview)
        await requireReviewer(round).then(() => (this.#mayReview = true));
      return true;
    });
  }

  #safeguard(round: Round, shares: Shares): Findings['recoverable'] {
    const inputs = [...inputsOf(round, shares), shares.secret.metadata.resourceVersion];
    return this.#safeguarding.poll(`${round.server.metadata.generation}`, inputs, () => safeguard(round, shares));
  }
}

/** A change in any of these may end a chore's failure, or its success. */
function inputsOf(round: Round, { envelope }: Shares): unknown[] {
  try {
    const { device, client } = poolOf(round);
    return [envelope.sealed, device.metadata.uid, device.metadata.generation, client.state.outage?.reason];
  } catch (error) {
    return [Fault.from(error).reason];
  }
}
