import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { Fault, isFault, parse } from '../api/fault.ts';
import { generateValue } from '../api/generate.ts';
import { matcherOf } from '../api/glob.ts';
import { deliverySpec, type Source, sourcesOf } from '../api/kinds/delivery.ts';
import { StringsByKey } from '../api/kube/object.ts';
import { ANNOTATION, type ObjectName } from '../api/names.ts';
import type { SecretData } from '../api/secret.ts';
import { bodyOf, type ConfigMaps, dataOf, shapeOf, type SourceRead } from '../hooks/entry/render.ts';
import { type FromBackup, type Reader, withReader } from './backend/reader.ts';
import { unlessEmpty } from './carried.ts';
import { readManifests } from './input/document.ts';
import { valuesOf } from './input/values.ts';
import { printManifests } from './manifest.ts';
import { warn } from './output.ts';
import type { Globals } from './plugin.ts';

const Named = z.object({ name: z.string(), namespace: z.string().optional() });
const Parent = z.object({
  kind: z.enum(['HSMSecret', 'ClusterHSMSecret']),
  metadata: Named,
  spec: z.object(deliverySpec).default({}),
});
type Parent = z.infer<typeof Parent>;
const ConfigMap = z.object({ kind: z.literal('ConfigMap'), metadata: Named, data: StringsByKey.default({}) });

const mapped = <T>(map: Record<string, T>, change: (value: T) => string): SecretData =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

async function readOf(reader: Reader, source: Source, object: ObjectName): Promise<SourceRead> {
  const { path, glob, sealed, version, generate = {}, optional } = source;
  if (sealed && reader.open) return { source, secrets: [{ data: await reader.open(object, sealed) }] };
  if (sealed) {
    warn('a cluster opens sealed values only for the operator, so each is shown as "<sealed>"');
    const secrets = [{ data: mapped(sealed, () => btoa('<sealed>')) }];
    return { source: { ...source, decode: undefined, spread: undefined }, secrets };
  }
  const paths = glob ? (await reader.paths()).filter(matcherOf(glob)) : [path ?? ''];
  if (paths.length === 0 && !optional) throw new Fault('PathNotFound', `no secret's path matches "${glob}"`);
  const secrets: SourceRead['secrets'] = [];
  for (const each of paths) {
    const held = await reader.read(each, version).catch((error: unknown) => {
      if (!isFault(error, 'PathNotFound') || !(optional || source.generate)) throw error;
    });
    for (const key of Object.keys(generate).filter((name) => !Object.hasOwn(held ?? {}, name)))
      warn(`key "${key}" of "${each}" has not been generated yet, so the value shown is not the one that it will have`);
    secrets.push({ path: each, data: { ...mapped(generate, generateValue), ...held } });
  }
  return { source, secrets };
}

function targetOf({ metadata, spec }: Parent, reads: SourceRead[], configMaps: ConfigMaps, adopt: boolean): object {
  const values = dataOf(reads, spec.template, { seed: randomBytes(32), configMaps });
  const { type, data, labels, annotations, immutable } = shapeOf(spec, values, '');
  // A ConfigMap's form shows text as text.
  const { data: text = {}, binaryData: binary = {} } = z
    .record(z.string(), z.looseObject({}))
    .parse(bodyOf('ConfigMap', data, false));
  const kind = spec.target?.kind ?? 'Secret';
  const body =
    kind === 'Secret'
      ? { type, stringData: unlessEmpty(text), data: unlessEmpty(binary) }
      : { data: unlessEmpty(text), binaryData: unlessEmpty(binary) };
  return {
    apiVersion: 'v1',
    kind,
    metadata: {
      name: spec.secretName || metadata.name,
      namespace: metadata.namespace,
      labels: unlessEmpty(labels),
      annotations: unlessEmpty({ ...annotations, ...(adopt && { [ANNOTATION.adopt]: metadata.name }) }),
    },
    immutable: immutable || undefined,
    ...body,
  };
}

interface Rendering extends FromBackup {
  filename: string;
  fromLiteral?: string[];
  adopt?: boolean;
}

/** With no cluster, `-n` cannot be the operator's namespace, so it is that of manifests which have none. */
function parentsIn(manifests: unknown[], globals: Globals, { filename, backup }: Rendering): Parent[] {
  const wanted = manifests.filter((manifest) => Parent.pick({ kind: true }).safeParse(manifest).success);
  if (wanted.length === 0) throw new Fault('InvalidInput', `${filename} holds no HSMSecret`);
  return wanted.map((manifest) => {
    const parent = parse(Parent, manifest, filename);
    if (parent.kind === 'HSMSecret' && (globals.module ?? backup)) parent.metadata.namespace ??= globals.namespace;
    return parent;
  });
}

async function printTargets(
  globals: Globals,
  parents: Parent[],
  manifests: unknown[],
  options: Rendering,
): Promise<void> {
  const { fromLiteral, adopt = false } = options;
  const configMaps = manifests.flatMap((manifest) => ConfigMap.safeParse(manifest).data ?? []);
  const targets = new Map<Parent, object>();
  async function render(
    parent: Parent,
    read: (source: Source, object: ObjectName) => Promise<SourceRead>,
  ): Promise<void> {
    const { name, namespace = '' } = parent.metadata;
    const near = configMaps.filter(({ metadata }) => (metadata.namespace ?? namespace) === namespace);
    const reads: SourceRead[] = [];
    for (const source of fromLiteral ? [{}] : sourcesOf(parent)) reads.push(await read(source, { name, namespace }));
    targets.set(parent, targetOf(parent, reads, new Map(near.map((each) => [each.metadata.name, each.data])), adopt));
  }
  const deviceOf = ({ spec: { deviceRef } }: Parent): string | undefined =>
    deviceRef ? [deviceRef.namespace ?? [], deviceRef.name].flat().join('/') : globals.device;

  if (fromLiteral) {
    const secrets = [{ data: await valuesOf({ fromLiteral }) }];
    for (const parent of parents) await render(parent, async (source) => ({ source, secrets }));
  }
  for (const device of new Set(fromLiteral ? [] : parents.map(deviceOf))) {
    await withReader({ ...globals, device }, options, async (reader) => {
      for (const parent of parents.filter((each) => deviceOf(each) === device))
        await render(parent, (source, object) => readOf(reader, source, object));
    });
  }
  await printManifests(
    globals,
    parents.flatMap((parent) => targets.get(parent) ?? []),
  );
}

export async function renderManifests(globals: Globals, options: Rendering): Promise<void> {
  const manifests = await readManifests(options.filename);
  await printTargets(globals, parentsIn(manifests, globals, options), manifests, options);
}

/** The reverse of `seal`: a Secret of each HSMSecret's sealed values, under the names that they were sealed with. */
export async function unsealManifests(globals: Globals, options: Rendering): Promise<void> {
  if (!globals.module && !options.backup && !options.identity)
    throw new Fault(
      'InvalidInput',
      'a cluster opens sealed values only for the operator; give --module, or --backup and --identity',
    );
  const parents = parentsIn(await readManifests(options.filename), globals, options).flatMap((parent): Parent[] => {
    const { sources: all = [], template, ...rest } = parent.spec;
    const sources = all.flatMap(({ sealed }) => (sealed ? { sealed } : []));
    // The type may need keys that only a template or another source gives.
    const isWhole = !template && all.every((source) => Object.keys(source).join() === 'sealed');
    return sources.length > 0
      ? [{ ...parent, spec: { ...rest, sources, ...(!isWhole && { secretType: undefined }) } }]
      : [];
  });
  if (parents.length === 0) throw new Fault('InvalidInput', `${options.filename} holds no sealed value`);
  await printTargets(globals, parents, [], options);
}
