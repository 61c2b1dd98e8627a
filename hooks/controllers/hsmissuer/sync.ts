import { attempt, Fault } from '../../../api/fault.ts';
import {
  type HSMIssuer,
  type HSMIssuerStatus,
  maySign,
  type Root,
  trustedFrom,
} from '../../../api/kinds/hsm-issuer.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { deliver, type Targets } from '../../delivery/deliver.ts';
import { shapeOf } from '../../delivery/shape.ts';
import { condition, failing, passing, readiness, type Verdict } from '../../runtime/conditions.ts';
import type { Decision } from '../../runtime/controller.ts';
import { rootsOf } from './roots.ts';
import type { Survey } from './survey.ts';

const LISTED = 100;
const RETRY_SECONDS = 30;

export interface IssuerInputs extends Targets {
  issuer: HSMIssuer;
  /** Absent while the tokens are first being asked. */
  survey: Survey | undefined;
  observedSource: string | undefined;
  now: Date;
}

function signingVerdict({ issuer, now }: IssuerInputs, { members, outage }: Survey, roots: Root[]): Verdict {
  const answering = members.filter(({ answer }) => !(answer instanceof Fault)).map(({ member }) => member.id);
  const present = roots.filter(({ tokenId }) => answering.includes(tokenId));
  const signing = new Set(present.filter((root) => maySign(issuer, root, now)).map(({ tokenId }) => tokenId));
  const fault = members.map(({ answer }) => answer).find((answer) => answer instanceof Fault);
  if (signing.size > 0)
    return passing(
      'Signing',
      `${signing.size} of the ${members.length} tokens that are present can sign${fault ? `; ${fault.message}` : ''}`,
    );
  if (present.length > 0) {
    const from = timestampOf(new Date(Math.min(...present.map((root) => trustedFrom(issuer, root)))));
    const cause = `the roots of the tokens that are present are new, and sign from ${from}`;
    return failing(new Fault('RootNotTrusted', `${cause}; plug in another token, or shorten spec.trustDelay`));
  }
  const uncertified =
    'sign status.requests with the offline root, and put the results in spec.offlineRoot.intermediates';
  return failing(fault ?? outage ?? new Fault('NotCertified', uncertified));
}

function reissueVerdict({ spec }: HSMIssuer, { reissue }: Survey, serials: string[]): Verdict {
  const offline = spec.offlineRoot ? '; the offline root still vouches for its key, so replace that root' : '';
  const todo = `issue ${reissue.length} certificates again, as status.reissue lists them`;
  const needed = reissue.length > 0 || spec.offlineRoot !== undefined;
  return {
    status: needed ? 'True' : 'False',
    reason: 'TokenRevoked',
    message: `token ${serials.join(', ')} is revoked: ${reissue.length > 0 ? todo : 'no request in the cluster has a certificate of its'}${offline}`,
  };
}

export function syncIssuer(inputs: IssuerInputs): Decision<HSMIssuerStatus> {
  const { issuer, survey, observedSource, now } = inputs;
  if (!survey) return { leave: true };
  const { roots, withdrawn } = rootsOf(issuer, survey, now);
  const caBundle = issuer.spec.offlineRoot?.certificate ?? roots.map(({ certificate }) => certificate).join('');
  // With nothing to publish yet, a ConfigMap from an earlier object of this name stays as it is.
  const isKnown = caBundle !== '' || withdrawn.length > 0;
  const data = { 'ca.crt': Buffer.from(caBundle).toString('base64') };
  const shape = isKnown ? attempt(() => shapeOf({ target: { kind: 'ConfigMap' } }, data, '')) : 'keep';
  const { states, writes } = deliver(inputs, () => shape);

  const undelivered = states.find((state) => state instanceof Fault);
  let verdict = signingVerdict(inputs, survey, roots);
  if (verdict.status === 'True' && undelivered) verdict = failing(undelivered);
  else if (verdict.status === 'True' && states.includes('writing'))
    verdict = { status: 'Unknown', reason: 'Delivering', message: 'the bundle is being written' };
  const serials = withdrawn.map(({ serialNumber }) => serialNumber);
  const requests = survey.members.flatMap(({ member, answer }) =>
    answer instanceof Fault || !answer.request
      ? []
      : { serialNumber: member.serial, keyId: answer.keyId, request: answer.request },
  );
  const some = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);
  const status = {
    conditions: [
      ...readiness(issuer, verdict, now),
      ...(serials.length > 0 ? [condition(issuer, 'NeedsReissue', reissueVerdict(issuer, survey, serials), now)] : []),
    ],
    observedSource,
    caBundle: caBundle || undefined,
    roots: some(roots),
    requests: some(requests),
    withdrawn: some(withdrawn),
    reissue: some(survey.reissue.slice(0, LISTED)),
  };
  const waits = roots
    .flatMap((root) => [trustedFrom(issuer, root), Date.parse(root.notAfter)])
    .map((time) => (time - now.getTime()) / 1000 + 1)
    .filter((seconds) => seconds > 1);
  return { ...writes, status, recheckSeconds: Math.min(undelivered ? RETRY_SECONDS : 86_400, ...waits) };
}
