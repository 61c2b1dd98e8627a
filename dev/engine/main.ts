// A stand-in for Metacontroller, which has no package to install. It runs the same controller objects, implements
// only what they use, and keeps the real one's sharp edges. It is never deployed.
import { parse } from '../../api/fault.ts';
import { COMPOSITE_CONTROLLERS, DECORATOR_CONTROLLERS, type Resource } from '../../api/kube/resource.ts';
import { Kube } from '../../platform/kube/client.ts';
import { log } from '../../platform/log.ts';
import { terminated } from '../../platform/schedule.ts';
import { Composite } from './composite.ts';
import { runController } from './controller.ts';
import { decorator } from './decorator.ts';
import { watchAll, type Whole } from './objects.ts';
import { CompositeSpec, DecoratorSpec } from './spec.ts';

/** Starts each controller when it is first seen. Unlike Metacontroller, it takes no notice of a later change. */
function follow(kube: Kube, resource: Resource, start: (controller: Whole) => Promise<void>): Promise<void> {
  const started = new Set<string>();
  const watch = watchAll(kube, resource, () => undefined);
  watch.subscribe((key, controller) => {
    if (!controller || started.has(key)) return;
    started.add(key);
    // A failure ends the process, which is then started again.
    void start(controller);
  });
  return watch.synced;
}

export async function runEngine(): Promise<void> {
  const kube = new Kube({ fieldManager: 'metacontroller' });
  await follow(kube, COMPOSITE_CONTROLLERS, async (controller) => {
    const { parentResource, childResources, hooks } = parse(
      CompositeSpec,
      controller['spec'],
      controller.metadata.name,
    );
    await runController(kube, controller, hooks, new Composite(kube, parentResource, childResources));
  });
  await follow(kube, DECORATOR_CONTROLLERS, async (controller) => {
    const { resources, hooks } = parse(DecoratorSpec, controller['spec'], controller.metadata.name);
    for (const { resource, annotationSelector } of resources)
      await runController(kube, controller, hooks, decorator(kube, resource, annotationSelector));
  });
  log.info('the embedded engine is running');
  await terminated();
}
