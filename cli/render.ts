import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { Fault, isFault, parse } from '../api/fault.ts';
import { generateValue } from '../api/generate.ts';
import { matcherOf } from '../api/glob.ts';
import { deliverySpec, type Source, sourcesOf } from '../api/kinds/delivery.ts';
import type { SecretData } from '../api/secret.ts';
import { bodyOf, dataOf, shapeOf, type SourceRead } from '../hooks/entry/render.ts';
import { readManifests } from './input/document.ts';
import { valuesOf } from './input/values.ts';
import { printManifests } from './manifest.ts';
import { warn } from './output.ts';
import { withPool } from './backend/with-pool.ts';
import type { Globals } from './plugin.ts';
import type { Pool } from './backend/pool.ts';

const Previewed = z.object({
  kind: z.enum(['HSMSecret', 'ClusterHSMSecret']),
  metadata: z.object({ name: z.string(), namespace: z.string().optional() }),
  spec: z.object(deliverySpec).default({}),
});
type Previewed = z.infer<typeof Previewed>;

const mapped = <T>(map: Record<string, T>, change: (value: T) => string): SecretData =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

async function readOf(pool: Pool, source: Source): Promise<SourceRead> {
  const { path, glob, sealed, version, generate, optional } = source;
  if (sealed) {
    warn('sealed values open only for the operator, so each is shown as "<sealed>"');
    return { source: { ...source, decode: undefined }, secrets: [{ data: mapped(sealed, () => btoa('<sealed>')) }] };
  }
  const paths = glob ? (await pool.list()).secrets.filter(matcherOf(glob)) : [path ?? ''];
  if (paths.length === 0 && !optional) throw new Fault('PathNotFound', `no secret's path matches "${glob}"`);
  const secrets: SourceRead['secrets'] = [];
  for (const each of paths) {
    const held = await pool.read(each, version).catch((error: unknown) => {
      if (!isFault(error, 'PathNotFound') || !(optional || generate)) throw error;
    });
    secrets.push({ path: each, data: { ...mapped(generate ?? {}, generateValue), ...held?.data } });
  }
  return { source, secrets };
}

function previewOf({ metadata, spec }: Previewed, reads: SourceRead[]): object {
  const { type, data, labels, annotations } = shapeOf(spec, dataOf(reads, spec.template, randomBytes(32)), '');
  // A ConfigMap's form shows text as text.
  const { data: text, binaryData: binary } = z
    .record(z.string(), z.looseObject({}))
    .parse(bodyOf('ConfigMap', data, false));
  const some = (map: object | undefined): object | undefined => (Object.keys(map ?? {}).length > 0 ? map : undefined);
  const kind = spec.target?.kind ?? 'Secret';
  const body =
    kind === 'Secret'
      ? { type, stringData: some(text), data: some(binary) }
      : { data: some(text), binaryData: some(binary) };
  return {
    apiVersion: 'v1',
    kind,
    metadata: {
      name: spec.secretName || metadata.name,
      namespace: metadata.namespace,
      labels: some(labels),
      annotations: some(annotations),
    },
    ...body,
  };
}

export async function renderManifests(
  globals: Globals,
  { filename, fromLiteral }: { filename: string; fromLiteral?: string[] },
): Promise<void> {
  const wanted = (await readManifests(filename)).filter(
    (manifest) => Previewed.pick({ kind: true }).safeParse(manifest).success,
  );
  if (wanted.length === 0) throw new Fault('InvalidInput', `${filename} holds no HSMSecret`);
  const previews: object[] = [];
  for (const parent of wanted.map((manifest) => parse(Previewed, manifest, filename))) {
    const { deviceRef } = parent.spec;
    const device = deviceRef ? [deviceRef.namespace ?? [], deviceRef.name].flat().join('/') : globals.device;
    const reads = fromLiteral
      ? [{ source: {}, secrets: [{ data: await valuesOf({ fromLiteral }) }] }]
      : await withPool({ ...globals, device }, async (pool) => {
          const found: SourceRead[] = [];
          for (const source of sourcesOf(parent)) found.push(await readOf(pool, source));
          return found;
        });
    previews.push(previewOf(parent, reads));
  }
  await printManifests(globals, previews);
}
