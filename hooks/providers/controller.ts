// Joins a provider to delivery. Every kind that delivers is declared through `deliveringController`.
import type * as z from 'zod';
import type { DeliveryStatus } from '../../api/kinds/delivery.ts';
import type { CommonStatus } from '../../api/kinds/kind.ts';
import type { KubeObject } from '../../api/kube/object.ts';
import { type Resource, SECRETS } from '../../api/kube/resource.ts';
import { deliver } from '../delivery/deliver.ts';
import type { FetchedTargets } from '../delivery/fetch-targets.ts';
import { singleReceipt } from '../delivery/receipts.ts';
import type { SingleTargetParent } from '../delivery/single-parent.ts';
import { fetchSingleTarget, syncSingleTarget } from '../delivery/single-target.ts';
import type { Reading } from '../delivery/snapshot.ts';
import { withMutated } from '../delivery/status.ts';
import { configMapsFingerprint, fetchConfigMaps, watchConfigMaps } from '../delivery/template-config-maps.ts';
import type { Dependencies } from '../dependencies.ts';
import type { AnyController, Controller, Decision, Refusals, SourceWatch } from '../runtime/controller.ts';
import type { Digest } from '../runtime/digest.ts';
import type { Informer } from '../runtime/informers.ts';
import { type Plan, SourcePoller } from './polling/source-poller.ts';
import {
  awaitingFirstRead,
  type Observation,
  type ProvidedParent,
  type Provider,
  sourceFingerprint,
  sourceStatus,
} from './provider.ts';

interface DeliveringKind<P extends ProvidedParent, R extends Reading, Found extends FetchedTargets, Write> {
  schema: z.ZodType<P>;
  parents: Informer<P>;
  provider: Provider<P, R, Write>;
  /** Whether owned Secrets are Metacontroller's children. */
  hasChildren?: boolean;
  /** What the answer depends on besides the provider. `written` is the fingerprint of what effects have written. */
  localFingerprint?: (parent: P, written: string) => string;
  /** Report changes to what `localFingerprint` adds. */
  watches?: SourceWatch[];
  /** `reading` is absent while the first read is under way. */
  fetchTargets: (parent: P, reading: R | undefined, children: KubeObject[]) => Promise<Found>;
  decide: (inputs: Found & { parent: P; reading: R; digest: Digest; now: Date }) => Decision<CommonStatus>;
}

interface Request<P> {
  parent: P;
  children: KubeObject[];
  now: Date;
}

type Inputs<P, R, Found, Write> = Request<P> &
  ({ write: Write } | { found: Found; source?: { reading: R; status: CommonStatus } });

export function deliveringController<
  P extends ProvidedParent,
  R extends Reading,
  Found extends FetchedTargets,
  Write = never,
>(
  { written, digest }: Pick<Dependencies, 'written' | 'digest'>,
  kind: DeliveringKind<P, R, Found, Write>,
): Controller<P, Inputs<P, R, Found, Write>, Write> {
  const { schema, parents, provider, localFingerprint = (_parent, ofWritten) => ofWritten } = kind;
  const { resource } = parents;
  const localOf = (parent: P): string => localFingerprint(parent, written.fingerprint(resource, parent));

  function fingerprint(parent: P): string | undefined {
    const provided = provider.fingerprint(parent);
    return provided === undefined ? undefined : sourceFingerprint(digest, parent, provided, localOf(parent));
  }
  const isStale = (parent: P): boolean =>
    !!parent.status?.observedSource && fingerprint(parent) !== parent.status.observedSource;

  async function inputsOf(
    { parent, children, now }: Request<P>,
    seen?: Observation<R, Write>,
  ): Promise<Inputs<P, R, Found, Write>> {
    if (seen?.write !== undefined) return { parent, children, now, write: seen.write };
    // The fingerprint is taken before the targets are read, so that a change in between requeues the parent.
    const source = seen && { reading: seen.value, status: sourceStatus(digest, parent, seen, localOf(parent)) };
    return { parent, children, now, source, found: await kind.fetchTargets(parent, seen?.value, children) };
  }

  function decide(inputs: Inputs<P, R, Found, Write>, refusals?: Refusals): Decision<CommonStatus, Write> {
    if ('write' in inputs) return { write: inputs.write };
    const { parent, found, source, now } = inputs;
    if (found.childReleased) return { leave: true };
    if (!source) {
      const { kept } = deliver(found, () => 'keep').writes;
      return { kept, ...awaitingFirstRead(parent, now) };
    }
    const decision = kind.decide({ ...found, refusals, parent, reading: source.reading, digest, now });
    return { ...decision, status: withMutated(parent, { ...decision.status, ...source.status }, refusals, now) };
  }

  return {
    name: resource.kind.toLowerCase(),
    resource,
    schema,
    childKinds: kind.hasChildren ? [SECRETS] : [],
    parents,
    watches: [
      (changed) => written.onChange(resource, changed),
      (changed) => provider.watch?.(changed, isStale),
      ...(kind.watches ?? []),
    ],
    fingerprint,
    jobs: provider.jobs,
    fetch: async (parent, children, now) => inputsOf({ parent, children, now }, await provider.read(parent)),
    decide,
    write: async (write, request) => inputsOf(request, await provider.write?.(request.parent, write)),
  };
}

/** A kind with one target in its own namespace, such as HSMSecret. */
export function singleTargetController<P extends SingleTargetParent & ProvidedParent, Write = never>(
  dependencies: Dependencies,
  kind: Omit<DeliveringKind<P, Reading, FetchedTargets, Write>, 'fetchTargets' | 'decide' | 'watches'>,
  overrides?: DeliveryStatus,
): AnyController {
  const { kube, deliveries, versions, digest } = dependencies;
  deliveries.follow(kind.parents, singleReceipt);
  return deliveringController(dependencies, {
    ...kind,
    hasChildren: true,
    localFingerprint: (parent, written) =>
      (kind.localFingerprint?.(parent, written) ?? written) + configMapsFingerprint(versions, parent),
    watches: [watchConfigMaps(versions, kind.parents)],
    fetchTargets: async (parent, reading, children) => ({
      configMaps: await fetchConfigMaps(kube, parent),
      ...(await fetchSingleTarget(dependencies, kind.parents.resource, { parent, reading, digest }, children)),
    }),
    decide(inputs) {
      const decision = syncSingleTarget(inputs);
      return { ...decision, status: { ...decision.status, ...overrides } };
    },
  });
}

/** The same, for a provider that polls a server, as VaultSecret's does. */
export function polledSecretController<P extends SingleTargetParent & ProvidedParent>(
  dependencies: Dependencies,
  { resource, schema, plan }: { resource: Resource; schema: z.ZodType<P>; plan: Plan<P, Reading> },
): AnyController {
  const parents = dependencies.informers.get({ resource, schema });
  const provider = new SourcePoller(plan, (result): Reading => ({ result }));
  // The blank line is part of the fingerprints that existing objects have recorded.
  const localFingerprint = (_parent: P, written: string): string => `\n${written}`;
  return singleTargetController(
    dependencies,
    { schema, parents, provider, localFingerprint },
    { hsmChecksum: undefined },
  );
}
