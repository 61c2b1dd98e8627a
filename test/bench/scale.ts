// One contender with many Secrets: cold start, changes, idling, restarts and memory.
import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import pLimit from 'p-limit';
import * as z from 'zod';
import { NAMESPACES, PODS, SECRETS } from '../../api/kube/resource.ts';
import { Watch } from '../../platform/kube/watch.ts';
import { manifest } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { Arrivals, cpuSecondsOf, mebibytesOf, Named, SETTLING_MS, spread } from './figures.ts';

/** A cold start comes before any of them. */
export const MEASURES = ['changes', 'idle', 'restarts', 'fan-out'];
const [PER_NAMESPACE, CHANGES, MEANWHILE, FAN_OUT] = [100, 200, 10, 1000];
const PODS_PER_SECRET = 0.2;
const UNSCHEDULED = { schedulerName: 'none', containers: [{ name: 'app', image: 'localhost/app' }] };
const PATIENCE_MS = 1_800_000;
const Readiness = z.object({
  metadata: Named,
  status: z
    .object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })).default([]) })
    .prefault({}),
});
const seconds = (ms) => (ms / 1000).toFixed(1);
const namesOf = (count, name) => Array.from({ length: count }, (_, at) => name(at));
const limit = pLimit(8);
const inParallel = (items, work) => Promise.all(items.map((item) => limit(work, item)));

export class Scale {
  figures = {};
  #ready = new Set();

  constructor(contender, { count, idle, bystanders, measures }) {
    Object.assign(this, { contender, idleSeconds: idle, bystanders, measures });
    // Upstream mixes up a name with those that begin with it.
    this.keys = namesOf(count, (at) => `team-${Math.floor(at / PER_NAMESPACE)}/secret-${`${at}`.padStart(6, '0')}`);
  }

  async run() {
    const { contender } = this;
    try {
      await contender.start();
      await this.#prepare();
      await (contender.release ? this.#coldStart() : this.#allReady());
      const wanted = (measure) => this.measures.includes(measure);
      if (wanted('changes')) await this.#changes();
      if (wanted('idle')) await this.#idle();
      if (wanted('restarts'))
        for (const part of contender.restarts ?? Object.keys(contender.parts)) await this.#restart(part);
      if (wanted('fan-out') && contender.agentReads) await this.#fanOut();
      return this.figures;
    } finally {
      for (const watch of [this.parents, this.arrivals?.watch]) watch?.stop();
      await contender.stop();
    }
  }

  #note(measure, figure) {
    console.error(`${this.contender.name}: ${measure}: ${figure}`);
    this.figures[measure] = figure;
  }

  #pid = (part) => this.contender.processes.pidOf(this.contender.parts[part]);
  #perPart = (figure) =>
    Object.keys(this.contender.parts)
      .map((part) => `${part} ${figure(part)}`)
      .join(', ');
  #allReady = (count = this.keys.length) => eventually(() => this.#ready.size >= count, PATIENCE_MS);

  #memory() {
    const of = (part) => mebibytesOf(this.#pid(part));
    const all = Object.keys(this.contender.parts).reduce((sum, part) => sum + of(part), 0);
    return `${all.toFixed(0)}: ${this.#perPart((part) => of(part).toFixed(0))}`;
  }

  async #prepare() {
    const { kube, resource, seed } = this.contender;
    const namespaces = [...new Set(this.keys.map((key) => key.split('/')[0]))];
    const others = (count) => namesOf(count, (at) => `${namespaces[at % namespaces.length]}/other-${at}`);
    await inParallel(namespaces, (name) => kube.create(NAMESPACES, manifest(NAMESPACES, `/${name}`)));
    await inParallel(others(this.bystanders), (key) =>
      kube.create(SECRETS, manifest(SECRETS, key, { stringData: { other: 'x' } })),
    );
    // A Pod is refused until its namespace has a ServiceAccount.
    await inParallel(others(this.bystanders * PODS_PER_SECRET), (key) =>
      eventually(() => kube.create(PODS, manifest(PODS, key, { spec: UNSCHEDULED })).then(() => true)),
    );
    // Upstream waits five minutes to look again at a path that it found empty.
    await inParallel(this.keys, async (key) => {
      await seed(key);
      await kube.create(resource, this.contender.manifest(key));
    });
    const onChange = (parent) => {
      const ready = parent?.status.conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
      if (parent) this.#ready[ready ? 'add' : 'delete'](`${parent.metadata.namespace}/${parent.metadata.name}`);
    };
    this.parents = new Watch(kube, { resource, schema: Readiness, onChange });
    this.arrivals = new Arrivals(kube);
    await Promise.all([this.parents.synced, this.arrivals.watch.synced]);
    await this.#quiet();
  }

  async #coldStart() {
    const names = { ...this.contender.parts, 'API server': 'kube-apiserver', etcd: 'etcd' };
    const cpu = () => Object.values(names).map((name) => cpuSecondsOf(this.contender.processes.pidOf(name)));
    const before = cpu();
    console.error(`${this.contender.name}: starting, in ${this.contender.dir}`);
    this.contender.release();
    await this.#allReady();
    this.#note('Cold start, s', seconds(performance.now() - this.arrivals.first));
    this.#note(
      'CPU in it, s',
      cpu()
        .map((after, at) => `${Object.keys(names)[at]} ${(after - before[at]).toFixed(0)}`)
        .join(', '),
    );
    this.#note('Memory after it, MiB', this.#memory());
    await this.#quiet();
  }

  /** Waits until the contender and the API server have all but stopped working, or for a minute if they never do. */
  async #quiet() {
    const { parts, processes } = this.contender;
    const names = [...Object.values(parts), 'kube-apiserver'];
    const used = () => names.reduce((sum, name) => sum + cpuSecondsOf(processes.pidOf(name)), 0);
    for (let [before, waits] = [-Infinity, 0]; used() - before > 0.4 && waits < 30; waits++) {
      before = used();
      await delay(2000);
    }
  }

  async #change(key, value) {
    const [arrived, began] = [this.arrivals.of(key, value), performance.now()];
    await eventually.passes(() => this.contender.write(key, value), PATIENCE_MS);
    const acknowledged = performance.now();
    return { began, acknowledged, arrived: await arrived };
  }

  async #changes() {
    const {
      keys,
      contender: { pollsEveryMs },
    } = this;
    const changes = [];
    for (let change = 0; change < (pollsEveryMs ? keys.length : CHANGES); change++) {
      changes.push(this.#change(keys[(change * 37) % keys.length], `change-${change}`));
      if (!pollsEveryMs) await changes.at(-1);
      await delay(pollsEveryMs ? pollsEveryMs / keys.length : 100);
    }
    const times = await Promise.all(changes);
    this.#note(
      'Acknowledged write to Secret, median / p99, ms',
      spread(times.map((time) => time.arrived - time.acknowledged)),
    );
    this.#note('Memory after them, MiB', this.#memory());
    this.#note('The write itself, median / p99, ms', spread(times.map((time) => time.acknowledged - time.began)));
    await this.#quiet();
  }

  async #idle() {
    const { contender } = this;
    // A peer has no token to rescan, so a minute shows all that it does.
    const idleSeconds = contender.tokenCalls ? this.idleSeconds : Math.min(60, this.idleSeconds);
    const audit = () => readFileSync(contender.processes.logPath('audit'), 'utf8').split('\n').slice(0, -1);
    const cpu = () =>
      Object.fromEntries(Object.keys(contender.parts).map((part) => [part, cpuSecondsOf(this.#pid(part))]));
    await delay(SETTLING_MS);
    const [since, calls, before] = [new Date().toISOString(), await contender.tokenCalls?.(), cpu()];
    await delay(1000 * idleSeconds);
    const after = cpu();
    const writes = audit()
      .map((line) => JSON.parse(line))
      .filter(
        ({ requestReceivedTimestamp, objectRef }) =>
          requestReceivedTimestamp > since && objectRef?.resource !== 'leases',
      );
    this.#note('Idle: API writes but Leases', `${writes.length} in ${idleSeconds} s`);
    this.#note(
      'Idle: % of a core',
      this.#perPart((part) => ((100 * (after[part] - before[part])) / idleSeconds).toFixed(1)),
    );
    if (calls)
      this.#note(
        'Idle: calls to the module a minute',
        ((60 * ((await contender.tokenCalls()) - calls)) / idleSeconds).toFixed(0),
      );
    this.#note('Memory after idling, MiB', this.#memory());
  }

  /** A killed process starts again a second later. A queue's order is chance, so the last of several changes counts. */
  async #restart(part) {
    const [writes, began] = [this.arrivals.writes, performance.now()];
    const keys = new Set(namesOf(MEANWHILE, (at) => this.keys[Math.floor((at * this.keys.length) / MEANWHILE)]));
    process.kill(this.#pid(part), 'SIGKILL');
    const changes = await Promise.all([...keys].map((key) => this.#change(key, `without-${part}`)));
    await this.#quiet();
    await this.#allReady();
    this.#note(
      `Killing the ${part}: changes wait, s; other Secrets rewritten`,
      `${seconds(Math.max(...changes.map(({ arrived }) => arrived)) - began)}; ${this.arrivals.writes - writes - keys.size}`,
    );
  }

  async #fanOut() {
    const { contender } = this;
    const [path, users] = [this.keys[0], namesOf(Math.min(FAN_OUT, this.keys.length), (at) => `team-0/user-${at}`)];
    await inParallel(users, (key) => contender.kube.create(contender.resource, contender.manifest(key, path)));
    await this.#allReady(this.keys.length + users.length);
    await this.#quiet();
    const [reads, all] = [
      await contender.agentReads(),
      Promise.all(users.map((key) => this.arrivals.of(key, 'shared'))),
    ];
    const { began } = await this.#change(path, 'shared');
    await delay(1000);
    const other = await this.#change(this.keys.at(-1), 'meanwhile');
    const last = Math.max(...(await all));
    this.#note(
      `One path of ${users.length} objects changes: s; reads`,
      `${seconds(last - began)}; ${(await contender.agentReads()) - reads - 1}`,
    );
    this.#note('A change of another path meanwhile, ms', (other.arrived - other.acknowledged).toFixed(0));
  }
}
