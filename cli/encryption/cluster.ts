// The commands that act on the ClusterEncryption, with the caller's own rights.
import { Fault, parse } from '../../api/fault.ts';
import { ClusterEncryption, ClusterEncryptionSpec, ENCRYPTION_NAME } from '../../api/kinds/cluster-encryption.ts';
import { readyOf } from '../../api/kinds/kind.ts';
import { CLUSTER_ENCRYPTIONS, LEASES, SECRETS } from '../../api/kube/resource.ts';
import { entryName, SERVER_LEASES } from '../../api/wire/encryption.ts';
import { hashOf } from '../../api/wire/encryption-file.ts';
import { desiredStateOf, isRenewed, observe } from '../../hooks/entry/encryption.ts';
import { Kube } from '../../platform/kube/client.ts';
import { print, table, warn } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { findOperator } from '../backend/tunnel.ts';

async function find(kube: Kube): Promise<ClusterEncryption> {
  const found = await kube.get(CLUSTER_ENCRYPTIONS, { name: ENCRYPTION_NAME }, ClusterEncryption);
  if (found) return found;
  throw new Fault('NotFound', 'this cluster has no ClusterEncryption; begin with `kubectl hsm encryption setup`');
}

export async function showStatus(globals: Globals): Promise<void> {
  const { metadata, spec, status = {} } = await find(new Kube(globals));
  const { conditions = [], servers = [], resources = [], keys = [], nextRotation } = status;
  if (status.observedGeneration !== metadata.generation) warn('the operator has not seen the latest spec yet');
  const verdicts = ['Ready', 'Encrypted', 'CanStartCold', 'Recoverable']
    .flatMap((type) => conditions.filter((each) => each.type === type))
    .map((each) => `${each.type}: ${each.status} (${each.reason}): ${each.message}`);
  const parts = [
    [`Type: ${spec.type}`, ...verdicts, ...(nextRotation ? [`Next rotation: ${nextRotation}`] : [])].join('\n'),
    table(
      ['NODE', 'REVISION', 'CONVERGED'],
      servers.map(({ node, revision, converged }) => [node, revision, converged ? 'yes' : 'no']),
    ),
    table(
      ['RESOURCE', 'WRITES', 'READS', 'REWRITTEN', 'LEFT', 'MIGRATED'],
      resources.map((each) => [
        each.name,
        each.writeKey,
        each.readKeys.join(','),
        each.rewritten,
        each.remaining,
        each.migratedAt,
      ]),
    ),
    table(
      ['KEY', 'TYPE', 'CREATED', 'REASON'],
      keys.map(({ id, type, createdAt, reason }) => [id, type, createdAt, reason]),
    ),
  ];
  await print(globals, { type: spec.type, ...status }, parts.join('\n\n'));
}

export async function rotate(globals: Globals, reason = `asked for at ${new Date().toISOString()}`): Promise<void> {
  parse(ClusterEncryptionSpec.shape.rotationReason.unwrap().min(1), reason, '--reason');
  const kube = new Kube(globals);
  const { metadata, spec, status } = await find(kube);
  if (reason === spec.rotationReason)
    throw new Fault('InvalidInput', 'the last rotation was asked for with the same --reason; give another');
  const ready = readyOf(status);
  if (
    spec.type === 'identity' &&
    ready?.status === 'True' &&
    !status?.resources?.some(({ readKeys }) => readKeys.length)
  )
    throw new Fault('InvalidInput', 'encryption is off and no key is left; set spec.type to turn it on');
  await kube.patch(CLUSTER_ENCRYPTIONS, metadata, { spec: { rotationReason: reason } });
  if (ready?.status !== 'True') warn(`it starts after this: ${ready?.message ?? 'the first look at the cluster'}`);
  await print(
    globals,
    { rotationReason: reason },
    'A rotation is asked for; `kubectl hsm encryption status` follows it.',
  );
}

export async function forget(globals: Globals, node: string): Promise<void> {
  const kube = new Kube(globals);
  const [parent, namespace] = [await find(kube), globals.namespace ?? (await findOperator(kube))];
  const { world, stateSecret } = await observe(kube, namespace, parent, desiredStateOf(parent.spec), new Date());
  const { reports } = world.state;
  const others = [...reports].flatMap(([name, { server }]) => (name === node ? [] : [server?.id]));
  const own = reports.get(node)?.server?.id ?? reports.get(node)?.lastServerId;
  const leases = world.leases.filter(
    ({ name, host }) => (host === node || hashOf(name) === own) && !others.includes(hashOf(name)),
  );
  if (world.nodes.includes(node))
    throw new Fault('Conflict', `Node ${node} is still of the control plane; delete it, or remove its label, first`);
  if (leases.some((lease) => isRenewed(lease, world.now)))
    throw new Fault('Conflict', `the API server of ${node} was running in the last two minutes; stop it, and wait`);
  if (!reports.has(node) && leases.length === 0)
    throw new Fault('NotFound', `nothing is known of "${node}"; \`kubectl hsm encryption status\` lists the nodes`);

  for (const { name, version } of leases)
    await kube.delete(LEASES, { namespace: SERVER_LEASES.namespace, name }, version);
  if (stateSecret) await kube.patch(SECRETS, stateSecret.metadata, { data: { [entryName('node', node)]: null } });
  const next = "Before its API server ever starts again, give it a copy of another node's folder.";
  await print(globals, { forgotten: node }, `${node} is no longer waited for. ${next}`);
}
