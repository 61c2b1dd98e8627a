// Under its default apply strategy Metacontroller copies each child, values and all, into an annotation, and a hook
// cannot tell which strategy a shared one has. So that one only watches and deletes Secrets, and the hooks apply them.
import type { KubeObject, Manifest, Stored } from '../../api/kube/object.ts';
import { type Resource, SECRETS } from '../../api/kube/resource.ts';
import { LAST_APPLIED } from '../../api/names.ts';
import type { SyncRequest } from '../../api/wire/hook.ts';
import { covers, findChild, ownedBy } from './children.ts';
import type { Decision, Effect } from './controller.ts';

/** The update strategy under which Metacontroller never changes a child that it has observed. */
export const NO_UPDATES = 'OnDelete';

/** Each request says so itself, since during an upgrade Metacontroller may still run the controller of before. */
export const hooksApplySecrets = ({ controller }: SyncRequest): boolean =>
  (controller?.spec?.childResources ?? []).some(
    ({ resource, updateStrategy }) => resource === SECRETS.plural && updateStrategy?.method === NO_UPDATES,
  );

const isSecret = (child: Manifest | KubeObject): boolean => child['kind'] === SECRETS.kind;

/** The same decision, where Metacontroller is told only the names of the Secrets that it has observed. */
export function withoutValues<Status, Write>(
  decision: Decision<Status, Write>,
  observed: KubeObject[],
  resource: Resource,
  parent: Stored,
): Decision<Status, Write> {
  const { children = [], kept = [], effects = [], leave } = decision;
  if (leave) return decision;
  const exposed = observed.filter((child) => isSecret(child) && LAST_APPLIED in child.metadata.annotations);
  const patch = { metadata: { annotations: { [LAST_APPLIED]: null } } };
  const applied = children.filter((child) => isSecret(child) && !covers(findChild(observed, child), child));
  const names = [...children, ...kept]
    .filter((child) => isSecret(child) && findChild(observed, child))
    .map(({ apiVersion, kind, metadata: { namespace, name } }) => ({
      apiVersion,
      kind,
      metadata: { namespace, name },
    }));
  return {
    ...decision,
    children: children.filter((child) => !isSecret(child)),
    kept: [...kept.filter((child) => !isSecret(child)), ...names],
    effects: [
      ...effects,
      ...exposed.map(({ metadata }): Effect => ({ effect: 'patch', resource: SECRETS, target: metadata, patch })),
      ...applied.map((child): Effect => ({
        effect: 'apply',
        resource: SECRETS,
        manifest: ownedBy(resource, parent, child),
      })),
    ],
  };
}
