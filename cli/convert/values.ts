// `--values` and `--dry-run`: recovers the values, and compares what would be delivered with what is live.
import { randomBytes } from 'node:crypto';
import { attempt, Fault, isFault } from '../../api/fault.ts';
import { sourcesOf } from '../../api/kinds/delivery.ts';
import { keyOf } from '../../api/names.ts';
import type { SecretData } from '../../api/secret.ts';
import { type ConfigMaps, dataOf, differencesOf, shapeOf, type Target } from '../../hooks/entry/render.ts';
import { Kube } from '../../platform/kube/client.ts';
import { type Pool, readIfPresent } from '../backend/pool.ts';
import type { Globals } from '../plugin.ts';
import { type Conversion, VARIABLE } from './conversion.ts';
import type { Findings } from './documents.ts';
import { fetchConfigMaps, fetchSecrets, offer } from './live.ts';
import { place, type Sighting } from './placement.ts';
import { untemplate } from './untemplate.ts';
import { decryptWithSops } from './whole-secret.ts';

/** One Secret that a conversion stands for. A SOPS file's need not be live. */
interface Instance {
  conversion: Conversion;
  live?: Target | undefined;
  data: SecretData;
  configMaps?: ConfigMaps;
}

export interface Outcome {
  /** A line for each path and each Secret. */
  lines: string[];
  /** Those whose values are all stored, and give exactly the live Secret. */
  verified: Set<Conversion>;
}

async function instancesOf(kube: Kube | undefined, conversion: Conversion): Promise<Instance[]> {
  const { metadata, spec, holds, namespace } = conversion;
  const paths = sourcesOf(conversion).map(({ path }) => path);
  if ([spec.secretName ?? metadata.name, namespace, ...paths].join().search(VARIABLE) >= 0)
    throw new Fault(
      'InvalidInput',
      'it has variables; pipe the live object, from `kubectl get -o yaml`, into `convert -f -`',
    );
  const secrets = kube ? await fetchSecrets(kube, conversion) : [];
  if (holds === 'sops') return [{ conversion, live: secrets[0], data: await decryptWithSops(conversion) }];
  if (!kube || secrets.length === 0) throw new Fault('NotFound', 'its Secret is not in the cluster');
  return Promise.all(
    secrets.map(async (live) => ({
      conversion,
      live,
      data: live.data,
      configMaps: await fetchConfigMaps(kube, conversion, live.metadata.namespace),
    })),
  );
}

function sightingOf({ conversion, data, configMaps }: Instance): Sighting {
  const { template, target } = conversion.spec;
  const fromMaps = (template?.from ?? []).flatMap(({ configMap = '', keys = [], spread }) =>
    spread ? [] : keys.map((key) => [key, configMaps?.get(configMap)?.[key] ?? '']),
  );
  const templates: Record<string, string> = { ...Object.fromEntries(fromMaps), ...template?.data };
  const isTemplated = template !== undefined && !template.includeAll;
  const copied = Object.entries(isTemplated ? {} : data).filter(([key]) => !Object.hasOwn(templates, key));
  // In a Secret that is merged into, only a key that a source names is known to be the peer's.
  const sources = sourcesOf(conversion).filter(({ keys }) => keys ?? (isTemplated || target?.policy !== 'Merged'));
  return { sources, isTemplated, values: untemplate(templates, data, Object.fromEntries(copied)) };
}

/** What would change. It names no value. */
function changesTo({ conversion, live, data, configMaps }: Instance, held: ReadonlyMap<string, SecretData>): string[] {
  const { spec } = conversion;
  const result = attempt(() => {
    const reads = sourcesOf(conversion).map((source) => {
      const found = held.get(source.path ?? '');
      if (!found) throw new Fault('PathNotFound', `nothing is known of "${source.path}"`);
      return { source, secrets: [{ path: source.path, data: found }] };
    });
    const shape = shapeOf(spec, dataOf(reads, spec.template, { seed: randomBytes(32), configMaps }), '');
    const before = live ?? { ...shape, data };
    const isShared = spec.target?.policy === 'Merged';
    return differencesOf(
      before,
      isShared ? { type: before.type, immutable: !!before.immutable, data: { ...before.data, ...shape.data } } : shape,
    );
  });
  return result instanceof Fault
    ? [`${result.message}; store that with \`kubectl hsm create\`, and run this again`]
    : result;
}

export async function bringValues(
  globals: Globals,
  pool: Pool,
  conversions: Conversion[],
  { findings, dryRun }: { findings: Findings; dryRun: boolean },
): Promise<Outcome> {
  const kube = globals.module ? undefined : new Kube(globals);
  const instances: Instance[] = [];
  const sightings: Sighting[] = [];
  for (const conversion of conversions) {
    try {
      const found = await instancesOf(kube, conversion);
      sightings.push(...found.map(sightingOf));
      instances.push(...found);
    } catch (error) {
      if (!isFault(error, 'InvalidInput', 'NotFound', 'TemplateFailed')) throw error;
      findings.problem(conversion.doc, [], `the values of ${conversion.metadata.name} are not known: ${error.message}`);
    }
  }

  const [held, versions] = [new Map<string, SecretData>(), new Map<string, number>()];
  for (const path of new Set(
    instances.flatMap(({ conversion }) => sourcesOf(conversion).flatMap((each) => each.path ?? [])),
  )) {
    const stored = await readIfPresent(pool, path);
    if (stored) held.set(path, stored.data);
    if (stored) versions.set(path, stored.version);
  }
  const { additions, guesses } = place(sightings, held);
  const lines: string[] = [];
  for (const [path, set] of additions) {
    const change = { kind: 'merge' as const, set, unset: [], mustExist: false };
    if (!dryRun)
      await pool.write({ path, change, ifVersion: versions.has(path) ? versions.get(path) || undefined : 0 });
    held.set(path, { ...held.get(path), ...set });
    const keys = Object.keys(set).map((key) => (guesses.includes(`${path}#${key}`) ? `${key} (path guessed)` : key));
    lines.push(`${dryRun ? 'to store' : 'stored  '} ${path}: ${keys.join(', ')}`);
  }

  const verified = new Set(instances.map(({ conversion }) => conversion));
  for (const instance of instances) {
    const { conversion, live, data } = instance;
    const name = live ? keyOf(live.metadata) : conversion.metadata.name;
    const changes = changesTo(instance, held);
    // The file is about to be replaced, so its own values must be the stored ones too.
    if (changes.length === 0 && live && data !== live.data)
      changes.push(...changesTo({ ...instance, live: undefined }, held));
    lines.push(
      changes.length > 0
        ? `differs  ${name}: ${changes.join(', ')}`
        : `same     ${name}: ${Object.keys(data).join(', ')}`,
    );
    if (changes.length > 0) {
      verified.delete(conversion);
      findings.problem(
        conversion.doc,
        [],
        `Secret ${name} would change, so it is not taken over: ${changes.join(', ')}`,
      );
    } else if (kube && live && !dryRun) await offer(kube, live, conversion);
  }
  return { lines, verified };
}
