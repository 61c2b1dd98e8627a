import * as z from 'zod';
import { Fault } from '../../../api/fault.ts';
import { pathOf, PODS } from '../../../api/kube/resource.ts';
import { type ObjectName, OPERATOR_ACCOUNT } from '../../../api/names.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import type { AgentInstall } from '../../runtime/install.ts';

const Containers = z
  .array(z.object({ name: z.string(), image: z.string(), imagePullPolicy: z.string().optional() }))
  .default([]);
const OwnPod = z.object({
  spec: z.object({
    containers: Containers,
    initContainers: Containers,
    imagePullSecrets: z.array(z.object({ name: z.string() })).optional(),
  }),
});

/** Agents run the image that the hooks do, so one setting moves both. */
export async function ownImage(kube: Kube, pod: ObjectName): Promise<Omit<AgentInstall, 'operator'>> {
  const { spec } = pod.name ? await kube.request('GET', pathOf(PODS, pod), OwnPod) : {};
  const own = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].find(({ name }) => name === 'hooks');
  if (!own)
    throw new Fault('InvalidInput', 'outside a container named "hooks" with POD_NAME set, --agent-image is needed');
  // OpenShift gives each account such a Secret. A Pod that names no pull secret gets that of its own account.
  const named = spec?.imagePullSecrets?.filter(({ name }) => !name.startsWith(`${OPERATOR_ACCOUNT}-dockercfg-`));
  return {
    image: own.image,
    imagePullPolicy: own.imagePullPolicy,
    imagePullSecrets: named?.length ? named : undefined,
  };
}
