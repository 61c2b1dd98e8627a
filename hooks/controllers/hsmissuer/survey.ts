// Asks each member for its roots, in the background: a card takes seconds to make a key.
import { X509Certificate } from 'node:crypto';
import { millisecondsOf } from '../../../api/duration.ts';
import { Fault, isFault } from '../../../api/fault.ts';
import { type HSMIssuer, ISSUER_DEFAULTS } from '../../../api/kinds/hsm-issuer.ts';
import { CERTIFICATE_REQUESTS, SIGNING_REQUESTS } from '../../../api/kube/resource.ts';
import { CertManagerRequest, KubernetesRequest, type SigningRequest } from '../../../api/kube/signing-request.ts';
import { keyOf } from '../../../api/names.ts';
import type { Member, Roster } from '../../../api/roster.ts';
import type { Out } from '../../../api/wire/agent.ts';
import { JobRunner, type Task } from '../../../platform/jobs/runner.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import { memberOf } from '../../../platform/pool/view.ts';
import type { Dependencies } from '../../dependencies.ts';
import { asAgentFault, poolOf } from '../../providers/hsm/issuing.ts';
import type { BackgroundJobs } from '../../runtime/controller.ts';
import { fingerprintOf } from '../../runtime/digest.ts';

const EVERY_MS = 600_000;
/** While a member has failed, or certificates wait to be issued again. */
const SOON_MS = 10_000;

export interface Survey {
  /** Of the spec that was surveyed. */
  generation: number | undefined;
  roster: Roster | undefined;
  members: { member: Member; answer: Out<'issuerRoots'> | Fault }[];
  outage: Fault | undefined;
  reissue: string[];
}

/** A Certificate keeps earlier requests too, and only its last one is in use. */
function latest(requests: SigningRequest[]): Map<string, SigningRequest> {
  const revisionOf = ({ metadata }: SigningRequest): number =>
    Number(metadata.annotations['cert-manager.io/certificate-revision'] ?? 0);
  return new Map(
    requests
      .toSorted((a, b) => revisionOf(a) - revisionOf(b))
      .map((request) => {
        const { namespace, annotations } = request.metadata;
        const name = annotations['cert-manager.io/certificate-name'];
        return [
          name ? `Certificate ${namespace}/${name}` : `${request.kind} ${keyOf(request.metadata).replace(/^\//, '')}`,
          request,
        ];
      }),
  );
}

/** What a withdrawn key has signed, as far as the cluster still has the requests. */
async function fetchReissue(kube: Kube, { metadata, status }: HSMIssuer): Promise<string[]> {
  const keyIds = (status?.withdrawn ?? []).map(({ keyId }) => Buffer.from(keyId, 'hex'));
  if (keyIds.length === 0) return [];
  const requests = [
    ...(await kube.list(SIGNING_REQUESTS, KubernetesRequest)),
    ...(await kube.list(CERTIFICATE_REQUESTS, CertManagerRequest).catch((error: unknown) => {
      if (isFault(error, 'NotFound')) return [];
      throw error;
    })),
  ];
  return [...latest(requests.filter(({ issuer, certificate }) => issuer === metadata.name && certificate))]
    .filter(([, { certificate = '' }]) => {
      // A leaf holds its issuer's key id as its authority key identifier.
      const { raw, validTo } = new X509Certificate(atob(certificate));
      return Date.parse(validTo) > Date.now() && keyIds.some((keyId) => raw.includes(keyId));
    })
    .map(([name]) => name)
    .toSorted();
}

type Readers = Pick<Dependencies, 'kube' | 'pools'>;

async function fetchSurvey({ kube, pools }: Readers, issuer: HSMIssuer): Promise<Survey> {
  const [pool, { name, generation }] = [poolOf(pools, issuer), issuer.metadata];
  const reissue = await fetchReissue(kube, issuer);
  if (pool instanceof Fault) return { generation, roster: undefined, members: [], outage: pool, reissue };
  const { view, outage } = pool.state;
  const members = view.members.map(async (replica) => {
    const member = memberOf(replica);
    const call = pool.callOn(replica, 'issuerRoots', { issuer: name, token: member.id });
    return { member, answer: await call.catch((error: unknown) => asAgentFault(error, replica.node)) };
  });
  return { generation, roster: view.roster, members: await Promise.all(members), outage, reissue };
}

interface Surveying extends Task {
  issuer: HSMIssuer;
  /** What the last run was triggered for. */
  cause?: string;
  survey?: Survey;
}

export class Surveys implements BackgroundJobs<HSMIssuer> {
  readonly #readers: Readers;
  readonly #runner = new JobRunner<Surveying>("asking for an HSMIssuer's roots");

  constructor(readers: Readers) {
    this.#readers = readers;
  }

  /** Nothing until this very spec has been surveyed. */
  of({ metadata }: HSMIssuer): Survey | undefined {
    const { issuer, survey } = this.#runner.get(keyOf(metadata)) ?? {};
    return issuer?.metadata.uid === metadata.uid && survey?.generation === metadata.generation ? survey : undefined;
  }

  update(key: string, issuer: HSMIssuer | undefined, check: () => void): void {
    if (this.#runner.get(key)?.issuer.metadata.uid !== issuer?.metadata.uid) void this.#runner.stop(key);
    if (!issuer) return;
    this.#runner.ensure(key, () => this.#taskFor(issuer, check)).issuer = issuer;
    this.nudge(key);
  }

  /** Surveys again if the spec or the pool's members have changed. */
  nudge(key: string): void {
    const task = this.#runner.get(key);
    if (!task) return;
    const { issuer } = task;
    const pool = poolOf(this.#readers.pools, issuer);
    const { view, outage } = pool instanceof Fault ? { view: undefined, outage: pool } : pool.state;
    const members = view?.members.map((replica) => [replica.node, memberOf(replica)]);
    const cause = fingerprintOf(
      issuer.metadata.generation,
      issuer.status?.withdrawn,
      view?.roster,
      members,
      outage?.message,
    );
    if (cause !== task.cause) this.#runner.trigger(key);
    task.cause = cause;
  }

  #taskFor(issuer: HSMIssuer, check: () => void): Surveying {
    const isUnsettled = (): boolean =>
      !task.survey ||
      task.survey.reissue.length > 0 ||
      task.survey.members.some(({ answer }) => answer instanceof Fault);
    const renewalMs = (): number => millisecondsOf(task.issuer.spec.rootDuration ?? ISSUER_DEFAULTS.rootDuration) / 20;
    const task: Surveying = {
      issuer,
      schedule: {
        everyMs: () => Math.min(isUnsettled() ? SOON_MS : EVERY_MS, Math.max(1000, renewalMs())),
        retryMs: () => SOON_MS,
      },
      run: async () => {
        task.survey = await fetchSurvey(this.#readers, task.issuer);
        check();
      },
    };
    return task;
  }
}
