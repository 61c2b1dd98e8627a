// The real plan, agent and bookkeeping of migrations, around a model of etcd. Any step can be late or cut short.
import { tend } from '../../../../../agent/encryption-agent/node.ts';
import { Fault } from '../../../../../api/fault.ts';
import { parseFile } from '../../../../../api/wire/encryption-file.ts';
import { CONFIG_KEY, entryName, entryOf, stateIn } from '../../../../../api/wire/encryption.ts';
import { configSecretOf } from '../../../../../hooks/controllers/clusterencryption/children.ts';
import { plan } from '../../../../../hooks/controllers/clusterencryption/plan.ts';
import { afterPage, progressOf } from '../../../../../hooks/controllers/clusterencryption/progress.ts';
import { desiredStateOf } from '../../../../../hooks/controllers/clusterencryption/world.ts';
import { Crash, Node, PLAINTEXT } from './node.ts';

export const RESOURCES = ['secrets', 'configmaps'];
const PAGE = 2;

export class Violation extends Error {}

const HEAD =
  'apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n';
export const FIRST_FILES = [
  `${HEAD}  providers: [identity: {}]\n`,
  `${HEAD}  providers: [aescbc: {keys: [{name: "2", secret: ${btoa('h'.repeat(32))}}]}, identity: {}]\n`,
];

export class Cluster {
  now = new Date('2026-01-01T00:00:00Z');
  nodes = [];
  /** Every state that etcd has been in, so that any can be read late, or restored. */
  history = [];
  /** Answers of the hook, and records of pages, that are still on their way. */
  pending = [];
  #minted = 0;
  #keysSeen = new Map();

  constructor(count, firstFile, spec) {
    for (let number = 1; number <= count; number++) this.join(new Map([['config', Buffer.from(firstFile)]]));
    this.put({ spec, objects: {}, keys: [], config: {}, state: {} });
  }

  get etcd() {
    return this.history.at(-1);
  }

  put = (change) => this.history.push({ ...this.etcd, ...change });
  running = () => this.nodes.filter(({ loaded }) => loaded);

  join(files) {
    const node = new Node(`node-${this.nodes.length + 1}`);
    node.files = new Map(files);
    node.load();
    this.nodes.push(node);
  }

  write(node, path) {
    const [writer] = node.providers(node.loaded, path.split('/')[0]);
    this.put({ objects: { ...this.etcd.objects, [path]: writer } });
  }

  /** `seen` gives the state of etcd that each read meets. */
  world(seen = () => this.etcd) {
    const published = seen().config[CONFIG_KEY];
    return {
      desired: desiredStateOf(seen().spec, ['age1pool']),
      nodes: this.nodes.map(({ name }) => name),
      // A Lease looks fresh for a while after its server has stopped, so here it always does.
      leases: this.nodes.map(({ name, lease }) => ({ name: lease, host: name, renewedAt: this.now })),
      state: stateIn(seen().state),
      keys: seen().keys,
      invalidKeys: [],
      published: published && parseFile(Buffer.from(published, 'base64'), CONFIG_KEY),
      now: this.now,
    };
  }

  /** Calls the hook, and gives the writes that follow from its answer. */
  hook(seen) {
    const planned = plan(this.world(seen));
    const { newKey, prune = [] } = planned;
    const material = btoa(`${++this.#minted}`.padStart(newKey?.mode === 'kms' ? 64 : 32, 'k'));
    const writes = [() => this.put({ config: configSecretOf(planned, 'hsm-secrets')?.data ?? {} })];
    if (prune.length > 0) writes.push(() => this.put({ keys: this.etcd.keys.filter(({ id }) => !prune.includes(id)) }));
    if (newKey)
      writes.push(() => {
        if (this.etcd.keys.some(({ id }) => id === newKey.id)) return;
        this.put({ keys: [{ ...newKey, material }, ...this.etcd.keys].toSorted((a, b) => b.id - a.id) });
      });
    return { planned, writes };
  }

  /** One round of a node's agent. It gives the report's write, unless it was killed. */
  agent(node, given = this.etcd.config) {
    const server = node.loaded ? node.metrics() : new Fault('APIServerSilent', 'stopped');
    try {
      const report = entryOf(tend(node.folder, { given, server, open: node.pluginRuns ? node.folder.keyIds() : [] }));
      const name = entryName('node', node.name);
      return () => this.etcd.state[name] === report || this.put({ state: { ...this.etcd.state, [name]: report } });
    } catch (error) {
      if (error instanceof Crash) return undefined;
      throw error;
    } finally {
      node.writesLeft = Infinity;
    }
  }

  /** Rewrites a page through any server, and gives the write that records it if the state Secret has not changed. */
  migrate(node) {
    const [world, before] = [this.world(), this.etcd.state];
    const [job] = plan(world).migrate ?? [];
    if (!job) return undefined;
    const { cursor } = progressOf(world.state, job);
    const left = Object.keys(this.etcd.objects)
      .filter((path) => path.startsWith(`${job.resource}/`) && path > cursor)
      .toSorted();
    for (const path of left.slice(0, PAGE)) this.write(node, path);
    const page = { rewritten: Math.min(PAGE, left.length), cursor: left.length > PAGE ? left[PAGE - 1] : '' };
    const data = Object.entries({ ...before, ...afterPage(world.state, job, page, this.now) });
    return () =>
      this.etcd.state === before && this.put({ state: Object.fromEntries(data.filter(([, value]) => value)) });
  }

  /** What can be read with every file that a server runs, or would start with. */
  #readers(resource) {
    return this.nodes.flatMap((node) =>
      [...new Set([node.files.get('config'), node.loaded ?? node.files.get('config')])].map((file) => ({
        node: node.name,
        keys: node.providers(file, resource),
      })),
    );
  }

  /** The first of these objects that some server could not read. */
  unreadable(objects) {
    for (const resource of RESOURCES) {
      for (const { node, keys } of this.#readers(resource)) {
        const lost = Object.entries(objects).find(([path, key]) => path.startsWith(resource) && !keys.includes(key));
        if (lost) return `${lost[0]}, under ${lost[1].slice(0, 16)}, on ${node}`;
      }
    }
    return undefined;
  }

  check() {
    const objects = { ...this.etcd.objects };
    for (const resource of RESOURCES) {
      for (const [at, { node, keys }] of this.#readers(resource).entries()) {
        objects[`${resource}/whatever-${node}-writes-next-${at}`] = keys[0];
        for (const key of keys) {
          const prefix = key.split(':', 2).join();
          if ((this.#keysSeen.get(prefix) ?? key) !== key) throw new Violation(`key changed: ${prefix}`);
          this.#keysSeen.set(prefix, key);
        }
      }
    }
    const lost = this.unreadable(objects);
    if (lost) throw new Violation(`unreadable: ${lost}`);
  }

  /** Whoever says that nothing is left to do must be right about every object. */
  checkAtRest() {
    const { type, resources } = this.etcd.spec;
    const [node] = this.nodes;
    for (const [path, key] of Object.entries(this.etcd.objects)) {
      const resource = path.split('/')[0];
      const wanted = type !== 'identity' && resources.includes(resource) ? type : PLAINTEXT;
      if (key !== node.providers(node.loaded, resource)[0] || !key.startsWith(wanted))
        throw new Violation(`not migrated: ${path} is under ${key.slice(0, 16)}, and ${wanted} is wanted`);
    }
  }
}
