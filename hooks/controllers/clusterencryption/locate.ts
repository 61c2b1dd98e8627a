import * as z from 'zod';
import { Fault } from '../../../api/fault.ts';
import { CRDS, groupPath, type Resource } from '../../../api/kube/resource.ts';
import type { Kube } from '../../../platform/kube/client.ts';

const API_SERVICES: Resource = { apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService', plural: 'apiservices' };

const ApiService = z.object({ spec: z.object({ service: z.unknown().optional() }) });
const Groups = z.object({
  groups: z.array(z.object({ name: z.string(), versions: z.array(z.object({ version: z.string() })) })),
});
const Served = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), verbs: z.array(z.string()).nullish() })),
});

/** Why kube-apiserver has no objects of a resource. An aggregated API's own server stores them. */
export type Unstored = 'unserved' | 'aggregated';

/** How to reach the objects that kube-apiserver stores under a name such as `secrets` or `deployments.apps`. */
export async function locate(kube: Pick<Kube, 'request' | 'get'>, name: string): Promise<Resource | Unstored> {
  const [plural = '', ...parts] = name.split('.');
  const group = parts.join('.');
  const versions = group
    ? (await kube.request('GET', '/apis', Groups)).groups.find((each) => each.name === group)?.versions
    : [{ version: 'v1' }];
  let unstored: Unstored = 'unserved';
  for (const { version } of versions ?? []) {
    if (group && (await kube.get(API_SERVICES, { name: `${version}.${group}` }, ApiService))?.spec.service) {
      unstored = 'aggregated';
      continue;
    }
    const apiVersion = group ? `${group}/${version}` : version;
    const { resources } = await kube.request('GET', groupPath(apiVersion), Served);
    const found = resources.find((each) => each.name === plural && each.verbs?.includes('patch'));
    if (found) return { apiVersion, kind: found.kind, plural };
  }
  if (!(await kube.get(CRDS, { name }, z.unknown()))) return unstored;
  throw new Fault('MigrationFailed', 'its CRD serves no version, so its objects cannot be reached; serve one');
}
