import { Fault } from '../../../api/fault.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { CERTIFICATE_REQUESTS, SIGNING_REQUESTS } from '../../../api/kube/resource.ts';
import type { SigningRequest } from '../../../api/kube/signing-request.ts';
import type { Decision } from '../../runtime/controller.ts';

/** Requests are not cached, so nothing requeues one when a token or an issuer arrives. */
const RETRY_SECONDS = 5;

export interface Issued {
  chain: string;
  caBundle: string;
}

export interface SigningInputs {
  request: SigningRequest;
  now: Date;
  /** Once signing has been tried. */
  outcome?: Issued | Fault;
}

type State = 'Issued' | 'Pending' | 'Failed' | 'Denied';

/** cert-manager has the one condition `Ready`. A CertificateSigningRequest has one type for each state, and none once issued. */
function report({ request, now }: SigningInputs, state: State, message: string, issued?: Issued): Decision<never> {
  const { kind, metadata: target, conditions } = request;
  const isCertManagers = kind === CERTIFICATE_REQUESTS.kind;
  const own = isCertManagers
    ? { type: 'Ready', status: issued ? 'True' : 'False', reason: state, message }
    : { type: state, status: 'True', reason: state, message };
  const recheckSeconds = state === 'Pending' ? RETRY_SECONDS : undefined;
  if (!issued && conditions.some(({ reason, message: said }) => reason === state && said === message))
    return { recheckSeconds };
  const status = {
    conditions: [
      ...conditions.filter(({ type }) => type !== 'Ready' && type !== 'Pending'),
      ...(isCertManagers || !issued ? [{ ...own, lastTransitionTime: timestampOf(now) }] : []),
    ],
    ...(issued && { certificate: btoa(issued.chain) }),
    ...(isCertManagers && issued && { ca: btoa(issued.caBundle) }),
    ...(isCertManagers && (state === 'Failed' || state === 'Denied') && { failureTime: timestampOf(now) }),
  };
  const resource = isCertManagers ? CERTIFICATE_REQUESTS : SIGNING_REQUESTS;
  return { effects: [{ effect: 'patchStatus', resource, target, status }], recheckSeconds };
}

/** A request outside the rules fails for good. Any other fault leaves it pending. */
export function syncSigningRequest(inputs: SigningInputs): Decision<never, 'sign'> {
  const { request, outcome } = inputs;
  const holds = (type: string): boolean =>
    request.conditions.some((each) => each.type === type && each.status === 'True');
  const hasEnded = request.conditions.some(
    ({ type, reason = '' }) => type === 'Ready' && ['Failed', 'Denied'].includes(reason),
  );
  if (request.issuer === undefined || request.certificate || hasEnded || holds('Failed') || holds('InvalidRequest'))
    return {};
  if (holds('Denied'))
    return request.kind === CERTIFICATE_REQUESTS.kind ? report(inputs, 'Denied', 'an approver has denied it') : {};
  if (!holds('Approved')) return {};
  if (!outcome) return { write: 'sign' };
  if (outcome instanceof Fault)
    return report(inputs, outcome.reason === 'NotAllowed' ? 'Failed' : 'Pending', outcome.message);
  return report(inputs, 'Issued', `signed by HSMIssuer ${request.issuer}`, outcome);
}
