import { setTimeout as delay } from 'node:timers/promises';
import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { ObjectMeta, Secret } from '../../api/kube/object.ts';
import {
  DAEMON_SETS,
  DEPLOYMENTS,
  HSM_DEVICES,
  HSM_POOLS,
  HSM_SECRETS,
  pathOf,
  PODS,
  type Resource,
  SECRETS,
  selectorOf,
  SERVICE_ACCOUNTS,
  SERVICES,
} from '../../api/kube/resource.ts';
import { APP_NAME, appLabels, CLI_ACCOUNT, keyOf, OPERATOR_LABELS } from '../../api/names.ts';
import { Kube } from '../../platform/kube/client.ts';
import { print } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { type Advice, adviceOf } from './advice.ts';
import { type Found, handover, OldHSMDevice, OldHSMSecret, secretOf, type Step, stopping } from './plan.ts';

const STOP_MS = 120_000;
const Named = z.object({ metadata: ObjectMeta });
const PodSpec = z.object({ containers: z.array(z.object({ name: z.string() })) });
const Workload = Named.extend({ spec: z.object({ template: z.object({ spec: PodSpec }) }) });
const Service = Named.extend({ spec: z.object({ selector: z.record(z.string(), z.string()).default({}) }) });

/** Both operators use the same labels. The containers' names tell them apart. */
const runs = ({ containers }: z.infer<typeof PodSpec>, container: string): boolean =>
  containers.some(({ name }) => name === container);

async function survey(kube: Kube): Promise<Found> {
  const workloads = async (resource: Resource, labels: Record<string, string>): Promise<z.infer<typeof Workload>[]> =>
    kube.list(resource, Workload, { labelSelector: selectorOf(labels) });
  const managers = (await workloads(DEPLOYMENTS, OPERATOR_LABELS)).filter(({ spec }) =>
    runs(spec.template.spec, 'manager'),
  );
  const ours = (await kube.list(DEPLOYMENTS, Named, { fieldSelector: 'metadata.name=hsm-secrets' })).map(
    ({ metadata }) => metadata.namespace,
  );
  const services = (await kube.list(SERVICES, Service)).filter(
    ({ metadata: { namespace }, spec }) =>
      spec.selector['app.kubernetes.io/name'] === APP_NAME &&
      !ours.includes(namespace) &&
      managers.some(({ metadata }) => metadata.namespace === namespace),
  );
  const hsmSecrets = await kube.list(HSM_SECRETS, OldHSMSecret);
  const secrets: Found['secrets'] = new Map();
  for (const at of hsmSecrets.map(secretOf)) {
    const secret = await kube.get(SECRETS, at, Secret.omit({ data: true }));
    if (secret) secrets.set(keyOf(at), secret);
  }
  return {
    managers,
    services,
    agents: await workloads(DEPLOYMENTS, {
      'app.kubernetes.io/name': 'hsm-agent',
      'app.kubernetes.io/part-of': APP_NAME,
    }),
    daemonSets: (await workloads(DAEMON_SETS, appLabels('discovery'))).filter(({ spec }) =>
      runs(spec.template.spec, 'discovery'),
    ),
    devices: await kube.list(HSM_DEVICES, OldHSMDevice),
    pools: await kube.list(HSM_POOLS, Named),
    hsmSecrets,
    secrets,
    callers: (await kube.list(SERVICE_ACCOUNTS, Named, { fieldSelector: `metadata.name=${CLI_ACCOUNT}` })).map(
      ({ metadata }) => metadata,
    ),
  };
}

async function take(kube: Kube, steps: Step[]): Promise<void> {
  for (const { resource, target, patch } of steps) {
    const request = patch
      ? kube.patch(resource, target, patch)
      : kube.request('DELETE', pathOf(resource, target), z.unknown(), { propagationPolicy: 'Background' });
    await request.catch((error: unknown) => {
      if (!isFault(error, 'NotFound')) throw error;
    });
  }
}

/** While a manager runs, it puts its finalizers and workloads back. */
async function awaitStop(kube: Kube): Promise<void> {
  for (const deadline = Date.now() + STOP_MS; ; await delay(250)) {
    const pods = await kube.list(PODS, Named.extend({ spec: PodSpec }), { labelSelector: selectorOf(OPERATOR_LABELS) });
    const running = pods.find(({ spec }) => runs(spec, 'manager'));
    if (!running) return;
    if (Date.now() > deadline)
      throw new Fault(
        'Conflict',
        `upstream's Pod ${keyOf(running.metadata)} does not stop; if Flux or Argo CD manages it, suspend that, and run this again`,
      );
  }
}

function textOf(
  steps: Step[],
  dryRun: boolean,
  { settings: { namespace, deviceNamespaces }, installed, commands, notes }: Advice,
): string {
  const more = deviceNamespaces.length > 0 ? ` --set 'deviceNamespaces={${deviceNamespaces.join()}}'` : '';
  const sections: [string, string[]][] = [
    [
      dryRun ? 'It would:' : 'Done:',
      steps.length > 0 ? steps.map(({ what }) => what) : ['nothing, since nothing of upstream is left'],
    ],
    [
      "Install the operator in the HSMDevice's namespace:",
      installed
        ? []
        : [
            `helm install hsm config/chart -n ${namespace} --take-ownership --force-conflicts --set image.repository=IMAGE${more}`,
          ],
    ],
    ['Then run these, and put the same in Git. Until then, the Secrets keep their data:', commands],
    ['Note:', notes],
  ];
  return sections
    .flatMap(([heading, lines]) =>
      lines.length > 0 ? [[heading, ...lines.map((line) => `  ${line}`)].join('\n')] : [],
    )
    .join('\n\n');
}

export async function migrate(globals: Globals, dryRun: boolean): Promise<void> {
  const kube = new Kube({ ...globals, fieldManager: 'kubectl-hsm' });
  let found = await survey(kube).catch((error: unknown) => {
    if (!isFault(error, 'NotFound')) throw error;
    throw new Fault('NotFound', "this cluster does not have upstream's CRDs, so there is nothing to take over");
  });
  const first = stopping(found);
  if (!dryRun) {
    await take(kube, first);
    await awaitStop(kube);
    found = await survey(kube);
    await take(kube, handover(found));
  }
  const [steps, advice] = [[...first, ...handover(found)], adviceOf(found)];
  await print(globals, { dryRun, steps: steps.map(({ what }) => what), ...advice }, textOf(steps, dryRun, advice));
}
