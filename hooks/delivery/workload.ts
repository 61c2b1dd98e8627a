import * as z from 'zod';
import { ObjectMeta, Strings } from '../../api/kube/object.ts';
import { ANNOTATION, KMS_GROUP } from '../../api/names.ts';
import { type Place, placeKey, type TargetKind } from './target.ts';

const Named = z.object({ name: z.string().optional() }).optional();
const Container = z.object({
  env: z.array(z.object({ valueFrom: z.object({ secretKeyRef: Named, configMapKeyRef: Named }).optional() })).nullish(),
  envFrom: z.array(z.object({ secretRef: Named, configMapRef: Named })).nullish(),
});
const Volume = z.object({
  secret: z.object({ secretName: z.string().optional() }).optional(),
  configMap: Named,
  projected: z.object({ sources: z.array(z.object({ secret: Named, configMap: Named })).nullish() }).optional(),
});
const PodSpec = z.object({
  containers: z.array(Container).nullish(),
  initContainers: z.array(Container).nullish(),
  volumes: z.array(Volume).nullish(),
});

const PodTemplate = z.object({
  metadata: z.object({ annotations: Strings.nullish() }).optional(),
  spec: PodSpec.optional(),
});
const Templated = z.object({ template: PodTemplate.optional() });

/** `delivered` follows what the operator delivers, and `all` follows every Secret and ConfigMap. */
function followingOf(annotations: Record<string, string>): 'delivered' | 'all' | undefined {
  if (annotations[ANNOTATION.autoReload] === 'all') return 'all';
  const optsIn = [ANNOTATION.autoReload, `${KMS_GROUP}/auto-reload`].some((name) => annotations[name] === 'true');
  return optsIn ? 'delivered' : undefined;
}

function usedBy({ containers, initContainers, volumes }: z.infer<typeof PodSpec>, namespace: string): Place[] {
  const all = [...(containers ?? []), ...(initContainers ?? [])];
  const pairs = [
    ...all
      .flatMap(({ env }) => env ?? [])
      .map(({ valueFrom }) => [valueFrom?.secretKeyRef?.name, valueFrom?.configMapKeyRef?.name]),
    ...all
      .flatMap(({ envFrom }) => envFrom ?? [])
      .map(({ secretRef, configMapRef }) => [secretRef?.name, configMapRef?.name]),
    ...(volumes ?? []).map(({ secret, configMap }) => [secret?.secretName, configMap?.name]),
    ...(volumes ?? [])
      .flatMap(({ projected }) => projected?.sources ?? [])
      .map(({ secret, configMap }) => [secret?.name, configMap?.name]),
  ];
  const place = (kind: TargetKind, name: string | undefined): Place[] => (name ? [{ kind, namespace, name }] : []);
  const places = pairs.flatMap(([secret, configMap]) => [...place('Secret', secret), ...place('ConfigMap', configMap)]);
  return [...new Map(places.map((each) => [placeKey(each), each])).values()];
}

/** Anything with a Pod template, and the Secrets and ConfigMaps that its Pods read. */
export const Workload = z
  .object({
    kind: z.string().optional(),
    metadata: ObjectMeta,
    spec: Templated.extend({
      jobTemplate: z.object({ spec: Templated }).optional(),
      updateStrategy: z.object({ type: z.string().optional() }).optional(),
    }),
  })
  .transform(({ kind, metadata, spec }) => {
    const { template } = spec.jobTemplate?.spec ?? spec;
    const ofPods = template?.metadata?.annotations ?? {};
    return {
      kind,
      metadata,
      uses: usedBy(template?.spec ?? {}, metadata.namespace),
      follows: followingOf({ ...ofPods, ...metadata.annotations }),
      /** What the last restart wrote into the Pod template. */
      stamp: ofPods[ANNOTATION.restart],
      /** Its controller replaces a Pod only once someone deletes it. */
      isOnDelete: spec.updateStrategy?.type === 'OnDelete',
    };
  });
export type Workload = z.infer<typeof Workload>;
