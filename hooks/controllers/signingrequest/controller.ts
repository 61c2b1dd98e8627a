import type * as z from 'zod';
import { Fault } from '../../../api/fault.ts';
import { type HSMIssuer, maySign } from '../../../api/kinds/hsm-issuer.ts';
import { readyOf } from '../../../api/kinds/kind.ts';
import { CERTIFICATE_REQUESTS, type Resource, SIGNING_REQUESTS } from '../../../api/kube/resource.ts';
import { CertManagerRequest, KubernetesRequest, type SigningRequest } from '../../../api/kube/signing-request.ts';
import { keyOf } from '../../../api/names.ts';
import { idOf } from '../../../platform/pool/view.ts';
import { audit, type Audited } from '../../audit.ts';
import type { Dependencies } from '../../dependencies.ts';
import { asAgentFault, ISSUERS, poolOf } from '../../providers/hsm/issuing.ts';
import type { Controller } from '../../runtime/controller.ts';
import { type Issued, type SigningInputs, syncSigningRequest } from './sync.ts';

type SigningController = Controller<SigningRequest, SigningInputs, 'sign'>;

function record({ metrics }: Dependencies, request: SigningRequest, what: object, fault?: Fault): void {
  const { kind, metadata, issuer = '', order } = request;
  const certificate: Audited['certificate'] = {
    issuer,
    request: `${kind} ${keyOf(metadata).replace(/^\//, '')}`,
    ...what,
  };
  audit({ user: order.requester.user ?? `namespace ${order.requester.namespace}`, action: 'sign', certificate }, fault);
  metrics.certificates.inc({ issuer, outcome: fault ? 'refused' : 'issued' });
}

/** Tries each member that has a trusted root, until one signs or refuses. */
async function sign(
  dependencies: Dependencies,
  issuer: HSMIssuer,
  { request, now }: SigningInputs,
): Promise<Issued | Fault> {
  const pool = poolOf(dependencies.pools, issuer);
  if (pool instanceof Fault) return pool;
  const { roots: all = [], caBundle = '' } = issuer.status ?? {};
  let failure: Fault | undefined;
  for (const member of pool.state.view.members) {
    const roots = all.filter((root) => root.tokenId === idOf(member) && maySign(issuer, root, now)).map(({ id }) => id);
    if (roots.length === 0) continue;
    try {
      const order = { issuer: issuer.metadata.name, token: idOf(member), roots, order: request.order };
      const { chain, ...facts } = await pool.callOn(member, 'issuerSign', order);
      record(dependencies, request, { ...facts, token: member.state.serial });
      return { chain, caBundle };
    } catch (error) {
      const fault = asAgentFault(error, member.node);
      failure ??= fault;
      if (fault.reason !== 'NotAllowed') continue;
      record(dependencies, request, {}, fault);
      return fault;
    }
  }
  const cause = readyOf(issuer.status)?.message ?? 'it is new';
  return (
    failure ??
    pool.state.outage ??
    new Fault('RootNotTrusted', `HSMIssuer ${issuer.metadata.name} cannot sign: ${cause}`)
  );
}

function signingController(
  dependencies: Dependencies,
  resource: Resource,
  schema: z.ZodType<SigningRequest>,
): SigningController {
  const issuers = dependencies.informers.get(ISSUERS).items;
  return {
    name: resource.kind.toLowerCase(),
    resource,
    schema,
    fetch: async (request, _children, now) => ({ request, now }),
    decide: syncSigningRequest,
    async write(_sign, inputs) {
      const { issuer: name = '' } = inputs.request;
      const issuer = issuers.get(keyOf({ namespace: '', name }));
      const outcome = issuer
        ? await sign(dependencies, issuer, inputs)
        : new Fault('NotFound', `there is no HSMIssuer ${name}; create it`);
      return { ...inputs, outcome };
    },
  };
}

export const kubernetesRequestController = (dependencies: Dependencies): SigningController =>
  signingController(dependencies, SIGNING_REQUESTS, KubernetesRequest);

export const certManagerRequestController = (dependencies: Dependencies): SigningController =>
  signingController(dependencies, CERTIFICATE_REQUESTS, CertManagerRequest);
