// A stand-in for Metacontroller, which has no package to install. It runs the same controller objects, implements
// only what they use, and keeps the real one's sharp edges. It is never deployed.
import { parse } from '../../api/fault.ts';
import { COMPOSITE_CONTROLLERS, DECORATOR_CONTROLLERS } from '../../api/kube/resource.ts';
import { Kube } from '../../platform/kube/client.ts';
import { log } from '../../platform/log.ts';
import { terminated } from '../../platform/schedule.ts';
import { Composite } from './composite.ts';
import { runController } from './controller.ts';
import { decorator } from './decorator.ts';
import { Whole } from './objects.ts';
import { CompositeSpec, DecoratorSpec } from './spec.ts';

export async function runEngine(): Promise<void> {
  const kube = new Kube({ fieldManager: 'metacontroller' });

  for (const controller of await kube.list(COMPOSITE_CONTROLLERS, Whole)) {
    const { spec, metadata } = controller;
    const { parentResource, childResources, hooks } = parse(CompositeSpec, spec, metadata.name);
    await runController(kube, controller, hooks, new Composite(kube, parentResource, childResources));
  }
  for (const controller of await kube.list(DECORATOR_CONTROLLERS, Whole)) {
    const { resources, hooks } = parse(DecoratorSpec, controller['spec'], controller.metadata.name);
    for (const { resource, annotationSelector } of resources)
      await runController(kube, controller, hooks, decorator(kube, resource, annotationSelector));
  }
  log.info('the embedded engine is running');
  await terminated();
}
