// The tokens as a provider. Agents push every change, so nothing is polled.
import { Fault, isFault } from '../../../api/fault.ts';
import { generateValue } from '../../../api/generate.ts';
import { MAX_PATHS, pendingForceSync, sourcesOf } from '../../../api/kinds/delivery.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';
import { parseDelivered } from '../../delivery/revision.ts';
import { type Reading, secretsOf } from '../../delivery/snapshot.ts';
import { sameJson } from '../../runtime/digest.ts';
import type { Informer } from '../../runtime/informers.ts';
import type { Observation, Provider } from '../provider.ts';
import { type ChangeDependencies, watchPools } from './changes.ts';
import type { Pools } from './pools.ts';
import { isRotationDue, watchRotations } from './rotation.ts';
import type { HsmSource } from './source.ts';
import { successionOf, withKeptVersions } from './succession.ts';
import { type HsmParent, type MissingKeys, type ReadContext, readSources, requestFor } from './read-sources.ts';

function fingerprintOf(pools: Pools, hsm: HsmSource, parent: HsmParent): string {
  const ofPath = (path: string, version?: number): string => hsm.fingerprint(requestFor(parent, path, version));
  const fingerprints = sourcesOf(parent).map(({ path, glob, version, generate }) => {
    if (path !== undefined) return ofPath(path, version) + (generate ? hsm.mayWrite(requestFor(parent, path)) : '');
    if (glob === undefined) return hsm.sealFingerprint(parent.spec.deviceRef);
    const paths = hsm.expand(requestFor(parent, glob));
    if (paths instanceof Fault) return paths.message;
    return paths
      .slice(0, MAX_PATHS + 1)
      .map((each) => [each, ofPath(each)])
      .join();
  });
  const device = pools.find(parent.spec.deviceRef)?.device;
  const lineage = device && pools.objectOf(device)?.metadata.annotations[ANNOTATION.lineage];
  return fingerprints.concat(lineage ?? [], isRotationDue(parent) ? 'due' : []).join('\n');
}

/** Each `PATH#KEY` of `generate` that exists or has existed. */
function generatedKeys(parent: HsmParent, { result }: Reading): string[] | undefined {
  const exists = (path: string | undefined, key: string): boolean =>
    !(result instanceof Fault) && secretsOf(result).some((each) => each.path === path && Object.hasOwn(each.data, key));
  const generated = sourcesOf(parent).flatMap(({ path, generate = {} }) =>
    Object.keys(generate)
      .filter((key) => exists(path, key) || parent.status?.generated?.includes(`${path}#${key}`))
      .map((key) => `${path}#${key}`),
  );
  return generated.length > 0 ? generated : undefined;
}

async function observe(pools: Pools, context: ReadContext): Promise<Observation<Reading> & { missing: MissingKeys[] }> {
  const { hsm, parent } = context;
  const fingerprint = fingerprintOf(pools, hsm, parent);
  const succession = successionOf(pools, context);
  const held = parseDelivered(parent.status?.revision).map((each) => succession?.verdictOn(each));
  // Another pool's tombstone removes no target, and what that pool lacks is not generated.
  const isRefused = held.some((verdict) => verdict instanceof Fault);
  const { missing = [], dueTimes = [], ...reading } = await readSources(context);
  reading.result = withDefaultPathAdvice(parent, reading.result);
  if (isRefused) reading.deleted = false;
  reading.succession = succession && (await withKeptVersions(context, succession));
  reading.needsRequeue ||= reading.result instanceof Fault && reading.result.retry === 'retry';
  // A timestamp has whole seconds, and must not come before the key is due.
  const next = 1000 * Math.ceil(Math.min(...dueTimes) / 1000);
  const nextRotation = next < Infinity ? timestampOf(new Date(next)) : undefined;
  return {
    value: reading,
    fingerprint,
    status: { generated: generatedKeys(parent, reading), nextRotation },
    missing: isRefused ? [] : missing,
  };
}

/** Of several parents that race to generate a key, one write passes its precondition, and all deliver that value. */
async function storeGenerated({ hsm, parent, acquire }: ReadContext, missing: MissingKeys): Promise<'stored' | Fault> {
  const set = Object.fromEntries(missing.generators.map(([key, generator]) => [key, generateValue(generator)]));
  const rotating = missing.generators.flatMap(([key, { rotateEvery }]) =>
    rotateEvery ? [[key, new Date().toISOString()]] : [],
  );
  const metadata =
    rotating.length > 0 ? { generatedAt: { ...missing.generatedAt, ...Object.fromEntries(rotating) } } : undefined;
  const { namespace, name } = parent.metadata;
  const by = namespace ? `HSMSecret ${namespace}/${name}` : `ClusterHSMSecret ${name}`;
  try {
    const change = { kind: 'merge' as const, set, unset: [], mustExist: false, metadata };
    await hsm.write({ ...requestFor(parent, missing.path), acquire }, change, missing.ifVersion, by);
    return 'stored';
  } catch (error) {
    const fault = Fault.from(error);
    return fault.reason === 'VersionMismatch' ? 'stored' : fault;
  }
}

/** A tenant often expects the default path to be under its namespace, where no grant is needed. */
function withDefaultPathAdvice({ metadata, spec }: HsmParent, result: Reading['result']): Reading['result'] {
  if (spec.hsmPath !== undefined || spec.sources || !isFault(result, 'PathNotGranted')) return result;
  const advice = `spec.hsmPath is not set, so the path is this object's name; set it, as to "${keyOf(metadata)}"`;
  return new Fault('PathNotGranted', `${advice}. Otherwise: ${result.message}`);
}

function forgetSources(hsm: HsmSource, parent: HsmParent): void {
  for (const [index, { path, glob = path }] of sourcesOf(parent).entries()) {
    if (glob === undefined) hsm.forgetOpened(parent.metadata, index);
    else hsm.forget(requestFor(parent, glob));
  }
}

export function hsmProvider<P extends HsmParent>(
  dependencies: ChangeDependencies,
  parents: Informer<P>,
): Provider<P, Reading, MissingKeys[]> {
  const { hsm, pools } = dependencies;
  // A value stays in memory only while an object asks for it.
  parents.subscribe((_key, current, previous) => {
    if (previous && !(current && sameJson(sourcesOf(current), sourcesOf(previous)))) forgetSources(hsm, previous);
  });
  return {
    fingerprint: (parent) => fingerprintOf(pools, hsm, parent),
    watch(changed, isStale) {
      watchPools(dependencies, parents, changed, isStale);
      watchRotations(parents, changed);
    },
    read: (parent) =>
      hsm.withLimiter(requestFor(parent, ''), async (acquire) => {
        if (pendingForceSync(parent) !== undefined) {
          await acquire?.();
          await hsm.rescan(parent.spec.deviceRef);
        }
        const { missing, ...observation } = await observe(pools, { hsm, parent, acquire });
        return { ...observation, write: missing.length > 0 ? missing : undefined };
      }),
    write: (parent, missing) =>
      hsm.withLimiter(requestFor(parent, ''), async (acquire) => {
        const context = { hsm, parent, acquire };
        const outcomes = missing.map(async (keys) => [keys.index, await storeGenerated(context, keys)] as const);
        return observe(pools, { ...context, generated: new Map(await Promise.all(outcomes)) });
      }),
  };
}
