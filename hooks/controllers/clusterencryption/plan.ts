// The one function from what the servers have loaded, the keys and the spec to the next step. No phase is stored.
//
// 1. No server writes with a key until every server can read it.
// 2. There is one step for each converged rollout, computed from what is loaded and never from what was published.
// 3. A key leaves the configuration only after every resource has been migrated past it.
// 4. A migration counts only if every server had that write key throughout.
// 5. A key's bytes never change, and ids only grow.
// 6. A key whose Secret is lost stays in the configuration, and a new key is made.
// 7. A lost configuration is rebuilt from the nodes' files and the key Secrets.
import { Fault } from '../../../api/fault.ts';
import type { Migrated, Migrating } from '../../../api/wire/encryption.ts';
import type { ConfigFile } from '../../../api/wire/encryption-file.ts';
import { idsIn, type Rule, type Rules, sealedIdsIn } from '../../../api/wire/encryption-rules.ts';
import { type Server, survey, type Survey } from './convergence.ts';
import type { NewKey, StoredKey } from './key-secret.ts';
import {
  isContested,
  keysSinceMigration,
  keysToPrune,
  newKey,
  reasonToChange,
  reasonToReplace,
  reasonToRetire,
  rotationDue,
} from './rotation.ts';
import { merged, sameRules, successor, trimmed, withReadKeys, withWriteKey } from './steps.ts';
import type { World } from './world.ts';

export interface Migration {
  resource: string;
  epoch: string;
  key: number;
  nodes: string[];
}

/** At most one of `next`, `newKey`, `waiting` and `migrate` is there. With none, there is nothing to do. */
interface Step {
  next?: ConfigFile;
  newKey?: NewKey;
  waiting?: Fault[];
  migrate?: Migration[];
  prune?: number[];
  rotationDue?: Date;
}

export interface Plan extends Step {
  servers: Server[];
  /** What every server has proved that it runs, if they have. */
  loaded: Rules | undefined;
  /** What the configuration Secret is to hold: the file, and by id the envelopes that nodes are to open. */
  config: ConfigFile | undefined;
  sealed: Map<number, string>;
}

/** Whether a record still proves anything. A server that has joined since could have written with an older file. */
export const isCurrent = <T extends Migrated | Migrating>(
  record: T | undefined,
  migration: Omit<Migration, 'resource' | 'key'>,
): record is T => record?.epoch === migration.epoch && migration.nodes.every((node) => record.nodes.includes(node));

export function migrationOf(
  { state }: World,
  servers: Server[],
  resource: string,
  { epoch }: Rule,
): Migrated | undefined {
  const record = state.migrated.get(resource);
  return isCurrent(record, { epoch, nodes: servers.map(({ node }) => node) }) ? record : undefined;
}

/** A provider that does not answer makes an API server unready, so a kms key is named only once every node has it. */
function unopened(keys: StoredKey[], servers: Server[]): Fault[] {
  const fix = 'start its KMS plugin and plug in a token of the pool, or choose another spec.type';
  return keys
    .filter(({ mode }) => mode === 'kms')
    .flatMap(({ id }) =>
      servers
        .filter(({ report }) => !report?.keys.some((file) => file.id === id && file.open))
        .map(({ node }) => new Fault('KmsKeyNotOpen', `node ${node}: key ${id} is not open; ${fix}`)),
    );
}

function importFaultOf({ desired }: World, { files }: Survey): Fault | undefined {
  if (files.some(({ marked }) => marked)) return undefined;
  if (files.length > 1)
    return new Fault('ImportRefused', "the nodes' hand-written files differ; make them identical, byte for byte");
  const unlisted = [...(files[0]?.rules ?? [])].filter(
    ([name, { writer }]) => writer && !desired.resources.includes(name),
  );
  if (unlisted.length === 0) return undefined;
  const names = unlisted.map(([name]) => name).join(', ');
  return new Fault('ImportRefused', `the nodes' file encrypts ${names}; list that in spec.resources, at least for now`);
}

const publishing = (file: ConfigFile | Fault): Step => (file instanceof Fault ? { waiting: [file] } : { next: file });

/** From a file of ours that every server runs: read key, then write key, then migration, then trimming. */
function advance(world: World, found: Survey, head: ConfigFile, latest: StoredKey): Step {
  const { desired, now } = world;
  const { rules } = head;
  for (const next of [withReadKeys(rules, [latest], desired), withWriteKey(rules, latest, desired)])
    if (!sameRules(next, rules)) return publishing(successor(next, [head]));

  const nodes = found.servers.map(({ node }) => node);
  const migrate = [...rules]
    .filter(([resource, rule]) => !migrationOf(world, found.servers, resource, rule))
    .map(([resource, { epoch }]) => ({ resource, epoch, key: latest.id, nodes }));
  if (migrate.length > 0) return { migrate };
  if (!sameRules(trimmed(rules), rules)) return publishing(successor(trimmed(rules), [head], rules));

  const due = rotationDue(rules, world);
  const reason =
    reasonToChange(latest, rules, world) ??
    reasonToRetire(rules, world) ??
    (due && due <= now ? 'rotation-interval-has-passed' : '');
  return reason ? { newKey: newKey(world, found, reason) } : { prune: keysToPrune(rules, world), rotationDue: due };
}

function stepOf(world: World, found: Survey, needed: StoredKey[]): Step {
  const { files, head, servers, obstacles } = found;
  if (obstacles.length > 0) return { waiting: obstacles };
  const refusal = importFaultOf(world, found);
  if (refusal) return { waiting: [refusal] };
  if (files.length > 1) return publishing(successor(merged(files), files));

  const rules = files[0]?.rules ?? new Map<string, Rule>();
  const [latest] = world.keys;
  const closed = unopened(needed, servers);
  if (!head && needed.length > 0 && closed.length === 0)
    return publishing(successor(withReadKeys(merged(files), needed, world.desired), files));

  const lost = reasonToReplace(rules, world, found);
  if (lost) return { newKey: newKey(world, found, lost) };
  if (!latest) return {};
  if (head && closed.length === 0) return advance(world, found, head, latest);
  const unused = unopened([latest], servers).length > 0 && !idsIn(rules).includes(latest.id);
  const change = unused && reasonToChange(latest, rules, world);
  return change ? { newKey: newKey(world, found, change, latest.id) } : { waiting: closed };
}

export function plan(world: World): Plan {
  const found = survey(world);
  const { servers, files, head, obstacles } = found;
  const onNodes = merged(files);
  const needed = (head ? world.keys.slice(0, 1) : keysSinceMigration(world)).filter(
    (key) => !isContested(key, onNodes, world, found),
  );
  const step = stepOf(world, found, needed);
  const config = step.next ?? head ?? world.published;

  // A node's own copy comes first: it is the key that has been used, and may have been sealed anew in a recovery.
  const envelopes = [
    ...servers.flatMap(({ report }) => report?.keys ?? []),
    ...world.keys.flatMap(({ id, mode, material }) => (mode === 'kms' ? [{ id, sealed: material }] : [])),
  ];
  const ids = [
    ...(config ? sealedIdsIn(config.rules) : []),
    ...needed.flatMap(({ id, mode }) => (mode === 'kms' ? [id] : [])),
  ];
  const sealed = new Map(
    ids.flatMap((id) => envelopes.filter((each) => each.id === id).slice(0, 1)).map((each) => [each.id, each.sealed]),
  );
  const loaded = obstacles.length === 0 && files.length <= 1 ? (files[0]?.rules ?? new Map<string, Rule>()) : undefined;
  return { ...step, servers, loaded, config, sealed };
}
