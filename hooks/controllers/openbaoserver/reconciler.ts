import { Fault, isFault } from '../../../api/fault.ts';
import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import { SHARES_KEY } from '../../../api/wire/openbao-names.ts';
import type { Task } from '../../../platform/jobs/runner.ts';
import type { JobContext } from '../../runtime/parent-jobs.ts';
import { ensureCertificate } from './certificate.ts';
import { applyDeclaration, requireReviewer, reviewsTokens } from './declaration.ts';
import { hasEarlierPods, startOver } from './start-over.ts';
import { collect, initialise } from './initialise.ts';
import { base64Of, cachedSecret, changeSecret } from './secrets.ts';
import { about, probeMembers, type ProbedMember, type Up } from './members.ts';
import { faultOf, Operation } from './operation.ts';
import { safeguard } from './safeguard.ts';
import { loadShares, type Shares } from './shares.ts';
import { nextStep } from './step.ts';
import { poolOf, type Round, type ServerDependencies } from './round.ts';

/** Nothing announces that a server has been sealed. */
const ROUND_MS = 2000;
const UNSEAL_INTERVALS = { everyMs: 1000, longestRetryMs: 5000 };
/** Nothing announces that someone has edited a policy or a role in the server. */
const DECLARE_INTERVALS = { everyMs: 300_000, longestRetryMs: 30_000 };
const SAFEGUARD_INTERVALS = { everyMs: Infinity, longestRetryMs: 30_000 };

/** What a round found. A result that is absent is not known yet. */
export interface Findings {
  generation: number | undefined;
  shares?: Pick<Shares, 'ca' | 'clusterId' | 'stored'>;
  members: ProbedMember[];
  /** What stopped the round. */
  fault?: Fault;
  /** Pods of an attempt at initialisation that was given up are still there. */
  replacing?: boolean;
  /** Why members could not be unsealed. */
  unsealing: Fault[];
  synced?: true | Fault | undefined;
  recoverable?: string | Fault | undefined;
}

/**
 * The background job of one server. Each round reads the shares, asks the members for their state, and takes the next
 * step. It remembers only the results of its slow operations.
 */
export class ServerReconciler implements Task {
  readonly schedule = { everyMs: ROUND_MS };
  findings: Findings | undefined;
  readonly #dependencies: ServerDependencies;
  readonly #job: JobContext<OpenBaoServer>;
  /** By the name of a member's Pod. */
  readonly #unsealing = new Map<string, Operation<unknown>>();
  readonly #declaring: Operation<true>;
  readonly #safeguarding: Operation<string>;
  #mayReview = false;

  constructor(dependencies: ServerDependencies, job: JobContext<OpenBaoServer>) {
    this.#dependencies = dependencies;
    this.#job = job;
    this.#declaring = new Operation(DECLARE_INTERVALS, job.trigger);
    this.#safeguarding = new Operation(SAFEGUARD_INTERVALS, job.trigger);
  }

  get operations(): Operation<unknown>[] {
    return [this.#declaring, this.#safeguarding, ...this.#unsealing.values()];
  }

  async run(): Promise<void> {
    const server = this.#job.parent();
    const findings: Findings = { generation: server.metadata.generation, members: [], unsealing: [] };
    try {
      if ((await this.#reconcile({ ...this.#dependencies, server }, findings)) === 'again') return this.#job.trigger();
    } catch (error) {
      // Another write to a Secret came first, and that write brings the next round.
      if (isFault(error, 'Superseded')) return;
      findings.fault = faultOf(error);
    }
    this.#publish(findings);
  }

  stop(): void {
    for (const operation of this.operations) void operation.stop();
  }

  #publish(findings: Findings): void {
    this.findings = findings;
    this.#job.changed();
  }

  async #reconcile(round: Round, findings: Findings): Promise<'again' | undefined> {
    await round.secrets.load(round.server);
    const shares = (findings.shares = await loadShares(round));
    findings.members = await probeMembers(round, shares.ca);
    if (shares.stored) findings.recoverable = this.#safeguard(round, shares);
    else if (shares.attempted && (await collect(round, shares))) return 'again';
    await ensureCertificate(round, shares);

    // Someone who suspends and then seals may have done both while the members were being asked.
    if (this.#job.stopped() || this.#job.parent().metadata.generation !== findings.generation) return 'again';
    if (round.server.spec.suspend) return undefined;
    findings.replacing = hasEarlierPods(round, shares, findings.members);
    if (findings.replacing)
      throw new Fault('Initializing', 'initialisation was cut off; the Pods are being replaced, to begin it again');
    const next = nextStep(shares, findings.members);
    const orStartOver = (error: unknown): Promise<void> => startOver(round, shares, findings.members, error);
    if (next.step === 'refuse') return orStartOver(next.fault).then(() => 'again');
    if (next.step === 'initialise') {
      // An attempt that keeps failing goes on showing why.
      if (!shares.attempted)
        this.#publish({ ...findings, fault: new Fault('Initializing', 'it is being initialised') });
      return initialise(round, shares, next.member)
        .catch(orStartOver)
        .then(() => 'again');
    }

    for (const [name, operation] of this.#unsealing)
      if (!next.unseal.some((each) => each.name === name)) operation.forgetResult();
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
    const operation = this.#unsealing.get(name) ?? new Operation(UNSEAL_INTERVALS, this.#job.trigger);
    this.#unsealing.set(name, operation);
    const result = operation.request(ip, [...inputsOf(round, shares), active?.ip], async () =>
      poolOf(round).client.call('openBaoUnseal', { ...shares.envelope, ip, leader: active?.ip }),
    );
    return result instanceof Fault ? about(`${name} stays sealed`, result) : undefined;
  }

  #declare(round: Round, shares: Shares, active: Up): Findings['synced'] {
    const { metadata, spec } = round.server;
    const logins = spec.declared?.appRoles?.map(
      ({ secretName = '' }) => cachedSecret(round, secretName)?.metadata.resourceVersion,
    );
    return this.#declaring.request(
      `${metadata.generation}`,
      [...inputsOf(round, shares), active.ip, logins],
      async () => {
        await applyDeclaration(round, shares, active);
        if (reviewsTokens(round.server) && !this.#mayReview)
          await requireReviewer(round).then(() => (this.#mayReview = true));
        return true;
      },
    );
  }

  #safeguard(round: Round, shares: Shares): Findings['recoverable'] {
    const inputs = [...inputsOf(round, shares), shares.secret.metadata.resourceVersion];
    return this.#safeguarding.request(`${round.server.metadata.generation}`, inputs, () => safeguard(round, shares));
  }
}

/** A change in any of these may end an operation's failure, or its success. */
function inputsOf(round: Round, { envelope }: Shares): unknown[] {
  try {
    const { device, client } = poolOf(round);
    return [envelope.sealed, device.metadata.uid, device.metadata.generation, client.state.outage?.reason];
  } catch (error) {
    return [Fault.from(error).reason];
  }
}
