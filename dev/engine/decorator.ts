import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { type LabelSelector, selects } from '../../api/kinds/cluster-hsm-secret.ts';
import type { Resource } from '../../api/kube/resource.ts';
import type { Kube } from '../../platform/kube/client.ts';
import { isOvertaken } from '../../platform/kube/compare-and-set.ts';
import type { Behaviour } from './controller.ts';
import { putStatus } from './objects.ts';

const Answer = z.strictObject({ status: z.looseObject({}).nullish(), resyncAfterSeconds: z.number().optional() });

/** A DecoratorController that sets status alone. */
export function decorator(kube: Kube, resource: Resource, selector: LabelSelector): Behaviour<z.infer<typeof Answer>> {
  return {
    resource,
    selects: ({ metadata }) => selects(selector, metadata.annotations),
    answer: Answer,
    watch: () => Promise.resolve(),
    request: (object) => Promise.resolve({ object, attachments: {} }),
    async apply(object, { status }) {
      if (!status || isDeepStrictEqual(status, object['status'])) return;
      // A conflict ends the sync as a success, and nothing is tried again.
      await putStatus(kube, resource, object, status).catch((error: unknown) => {
        if (!isOvertaken(error)) throw error;
      });
    },
  };
}
