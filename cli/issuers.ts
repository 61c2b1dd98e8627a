import { Fault } from '../api/fault.ts';
import { HSMIssuer, type Root, trustedFrom } from '../api/kinds/hsm-issuer.ts';
import { readyOf, timestampOf } from '../api/kinds/kind.ts';
import { HSM_ISSUERS } from '../api/kube/resource.ts';
import { Kube } from '../platform/kube/client.ts';
import { emit, print, table } from './output.ts';
import type { Globals } from './plugin.ts';

function standingOf(issuer: HSMIssuer, root: Root): string {
  if (root.leftAt) return 'its token has left';
  const from = trustedFrom(issuer, root);
  return from > Date.now() ? `signs from ${timestampOf(new Date(from))}` : 'trusted';
}

export async function listIssuers(globals: Globals): Promise<void> {
  const issuers = await new Kube(globals).list(HSM_ISSUERS, HSMIssuer);
  const rows = issuers.flatMap((issuer) => {
    const own = [issuer.metadata.name, readyOf(issuer.status)?.reason];
    const roots = (issuer.status?.roots ?? []).map((root) => [
      ...own,
      root.serialNumber,
      root.notAfter,
      standingOf(issuer, root),
    ]);
    return roots.length > 0 ? roots : [own];
  });
  const reissue = issuers.flatMap(({ status }) => status?.reissue ?? []).map((name) => `  ${name}`);
  const lines = [
    table(['ISSUER', 'STATE', 'TOKEN', 'ROOT ENDS', 'ROOT'], rows),
    ...(reissue.length > 0
      ? ['', 'A revoked token signed these. Issue them again, as with `cmctl renew`:', ...reissue]
      : []),
  ];
  const report = issuers.map(({ metadata: { name }, status }) => ({ name, ...status }));
  await print(globals, { issuers: report }, issuers.length > 0 ? lines.join('\n') : 'There is no HSMIssuer.');
}

export async function printBundle(globals: Globals, name: string): Promise<void> {
  const issuer = await new Kube(globals).get(HSM_ISSUERS, { name }, HSMIssuer);
  if (!issuer) throw new Fault('NotFound', `there is no HSMIssuer ${name}`);
  const { caBundle } = issuer.status ?? {};
  if (!caBundle)
    throw new Fault('NoToken', `HSMIssuer ${name} has no root yet: ${readyOf(issuer.status)?.message ?? 'it is new'}`);
  await emit(caBundle);
}
