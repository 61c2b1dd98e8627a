import { attempt, Fault, type Reason } from '../../../api/fault.ts';
import type { NodeReport } from '../../../api/wire/encryption.ts';
import { type ConfigFile, hashOf, parseFile } from '../../../api/wire/encryption-file.ts';
import type { ServerLease, World } from './world.ts';

/** An API server renews its Lease every 10 s. The rest is room for clocks that differ. */
const LEASE_MS = 120_000;

export const isRenewed = ({ renewedAt }: ServerLease, now: Date): boolean =>
  now.getTime() - renewedAt.getTime() <= LEASE_MS;

export interface Server {
  node: string;
  report: NodeReport | undefined;
  file: ConfigFile | undefined;
  /** Why it is not proved to run the configuration that it should. */
  obstacle: Fault | undefined;
}

export interface Survey {
  servers: Server[];
  /** The nodes' files, each once. */
  files: ConfigFile[];
  /** The file of ours that every node has, or can take as its next. Without one, the nodes' files must be taken in. */
  head: ConfigFile | undefined;
  /** It is empty only if every API server has proved that it runs its node's file, and that this is the head. */
  obstacles: Fault[];
}

const forgetting = (node: string): string => `if it is gone for good, run \`kubectl hsm encryption forget ${node}\``;

function fileIn(report: NodeReport | undefined): ConfigFile | Fault | undefined {
  const encoded = report?.file;
  return encoded === undefined ? undefined : attempt(() => parseFile(Buffer.from(encoded, 'base64'), 'config.yaml'));
}

function obstacleOf(
  { leases, state, now, desired }: World,
  { node, report, file }: Pick<Server, 'node' | 'report'> & { file: ConfigFile | Fault | undefined },
  head: ConfigFile | undefined,
): Fault | undefined {
  const at = (reason: Reason, text: string): Fault => new Fault(reason, `node ${node}: ${text}`);
  if (!report) return at('AgentSilent', 'its agent has not reported; see its Pod, or delete a Node that is gone');
  if (file instanceof Fault)
    return at(
      'ConfigurationRefused',
      `${file.message}; repair ${desired.dir}/config.yaml before the API server restarts`,
    );
  const { server, fault } = report;
  if (fault?.reason === 'APIServerSilent')
    return at(fault.reason, `${fault.message}; start it, or ${forgetting(node)}`);
  if (fault || !server) return at(fault?.reason ?? 'AgentSilent', fault?.message ?? 'its report is not complete');
  if (!server.provable)
    return at(
      'APIServerTooOld',
      'its API server does not report which file it has loaded; upgrade it to 1.34 or later',
    );

  const known = [head?.hash, ...(head?.lineage?.parents ?? [])];
  if (server.hash ? !file && !known.includes(server.hash) : server.encrypts) {
    const fix = `copy its file to ${desired.dir}/config.yaml, and start it as \`kubectl hsm encryption setup\` says`;
    return at('APIServerNotConfigured', `its API server has an encryption configuration from elsewhere; ${fix}`);
  }
  if (!server.hash && file)
    return at(
      'APIServerNotConfigured',
      'its API server does not load the file; `kubectl hsm encryption setup` says how',
    );
  if (server.id) {
    const twin = [...state.reports].find(([other, each]) => other !== node && each.server?.id === server.id)?.[0];
    if (twin) {
      const fix = `give each server its own host name and each agent its own server, or ${forgetting(node)}`;
      return at('APIServerUnknown', `it reports the same API server as node ${twin}; ${fix}`);
    }
    const lease = leases.find(({ name }) => hashOf(name) === server.id);
    if (!lease || !isRenewed(lease, now))
      return at('APIServerSilent', `its API server has stopped renewing its Lease; start it, or ${forgetting(node)}`);
  }

  if (head && file?.hash !== head.hash)
    return at('APIServerRevisionNotConverged', `its agent has yet to write revision ${head.lineage?.revision}`);
  if (server.hash === file?.hash) return undefined;
  if (server.reloadFailed) return at('ConfigurationRefused', 'its API server fails to load the file; its log says why');
  // Pointing the server at this folder would lose the keys of the file that it runs, if they are not in this one.
  const flags = `if this lasts, it runs a file from elsewhere: copy that to ${desired.dir}/config.yaml, then point it there`;
  return at('APIServerRevisionNotConverged', `its API server has yet to load the file, which takes a minute; ${flags}`);
}

/** A server that no agent speaks for could be running anything. One with no file does not say who it is. */
function unknownServersIn({ leases, state }: World): Fault[] {
  const ids = [...state.reports.values()].map(({ server, lastServerId }) => server?.id ?? lastServerId);
  const unclaimed = leases.filter(({ name }) => !ids.includes(hashOf(name)));
  if (unclaimed.length <= ids.filter((id) => id === undefined).length) return [];
  return unclaimed
    .filter(({ host }) => !state.reports.has(host) || state.reports.get(host)?.server?.id)
    .map(({ host }) => {
      const fix = `have spec.nodeSelector select its node, or ${forgetting(host)}`;
      return new Fault('APIServerUnknown', `no agent speaks for the API server on host ${host}; ${fix}`);
    });
}

/** What each server runs. A node that has ever reported stays a member: it could return with its old file. */
export function survey(world: World): Survey {
  const { reports } = world.state;
  const found = [...new Set([...world.nodes, ...reports.keys()])]
    .toSorted()
    .map((node) => ({ node, report: reports.get(node), file: fileIn(reports.get(node)) }));
  const files = [
    ...new Map(found.flatMap(({ file }) => (file && !(file instanceof Fault) ? [[file.hash, file]] : []))).values(),
  ];

  const everyoneHeard = found.every(({ report, file }) => report && !(file instanceof Fault));
  const head = [world.published, ...(everyoneHeard ? files : [])].find(
    (each) => each?.lineage && files.every(({ hash }) => hash === each.hash || each.lineage?.parents.includes(hash)),
  );
  const servers = found.map(({ file, ...server }) => ({
    ...server,
    file: file instanceof Fault ? undefined : file,
    obstacle: obstacleOf(world, { ...server, file }, head),
  }));
  const obstacles = [...servers.flatMap(({ obstacle }) => obstacle ?? []), ...unknownServersIn(world)];
  if (servers.length === 0) {
    const fix = 'label the nodes that run API servers, or set spec.nodeSelector. A managed control plane has none';
    obstacles.unshift(new Fault('NoAgent', `no control-plane node was found; ${fix}`));
  }
  return { servers, files, head, obstacles };
}
