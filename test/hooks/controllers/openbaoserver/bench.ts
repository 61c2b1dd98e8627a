// The reconciler and the agent's calls on a real server process and a real SoftHSM token. The API server is a fake.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { openBundle } from '../../../../agent/openbao/bundle.ts';
import { openBaoCalls } from '../../../../agent/openbao/calls.ts';
import { Fault } from '../../../../api/fault.ts';
import { OpenBaoServer } from '../../../../api/kinds/openbao-server.ts';
import { Secret } from '../../../../api/kube/object.ts';
import { pathOf, SECRETS } from '../../../../api/kube/resource.ts';
import { keyOf } from '../../../../api/names.ts';
import { attemptIn } from '../../../../api/wire/openbao-names.ts';
import { newPodIp } from '../../../../dev/ports.ts';
import { vaultPath } from '../../../../dev/programs.ts';
import { certificateIn } from '../../../../hooks/controllers/openbaoserver/certificate.ts';
import { ATTEMPT_ANNOTATION, CONFIG } from '../../../../hooks/controllers/openbaoserver/pod.ts';
import { statusOf } from '../../../../hooks/controllers/openbaoserver/status.ts';
import { ServerReconciler } from '../../../../hooks/controllers/openbaoserver/reconciler.ts';
import { Member } from '../../../../platform/openbao/member.ts';
import { pause } from '../../../../platform/schedule.ts';
import { LivePool } from '../../../agent/envelope/live-pool.ts';
import { softHsmToken } from '../../../agent/store/real-token.ts';
import { conditionOf, declaration, START_MS } from '../../../e2e/openbao.ts';
import { eventually, scratch, suite } from '../../../suite.ts';

const STORED = { uid: 'uid', resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z' };

/** Enough for `adminToken`. */
export function administered(name) {
  const { authMounts, kubernetesRoles: _roles, ...rest } = declaration(name);
  return { ...rest, authMounts: authMounts.filter(({ type }) => type === 'approle') };
}

export async function startPool() {
  const pool = new LivePool();
  const node = await pool.start('node', (await softHsmToken()).module());
  await eventually(() => node.keyring.identities.length > 0);
  return { node, stop: () => pool.stop() };
}

/** A member's process, on the configuration that is shipped. */
class Process {
  ip = newPodIp();
  folder = scratch();

  /** The Pod's. */
  annotations = {};
  config = CONFIG;

  start(tls) {
    this.annotations[ATTEMPT_ANNOTATION] ??= `${attemptIn(certificateIn({ data: tls }).issuer)}`;
    const data = `data/${this.annotations[ATTEMPT_ANNOTATION]}`;
    for (const name of [data, 'tls']) mkdirSync(join(this.folder, name), { recursive: true });
    for (const [key, value] of Object.entries(tls)) writeFileSync(join(this.folder, 'tls', key), atob(value));
    const config = join(this.folder, 'server.hcl');
    writeFileSync(
      config,
      this.config
        .replaceAll('[::]', this.ip)
        .replace('/openbao/data', `/openbao/${data}`)
        .replaceAll('/openbao', this.folder),
    );
    const log = openSync(join(this.folder, 'log'), 'a');
    const env = {
      HOME: this.folder,
      VAULT_RAFT_NODE_ID: this.ip,
      VAULT_API_ADDR: `https://${this.ip}:8200`,
      VAULT_CLUSTER_ADDR: `https://${this.ip}:8201`,
    };
    this.child = spawn(vaultPath(), ['server', `-config=${config}`], { env, stdio: ['ignore', log, log] });
    this.exited = once(this.child, 'exit');
  }

  async kill() {
    this.child?.kill('SIGKILL');
    await this.exited;
    this.child = undefined;
  }

  async wipe() {
    await this.kill();
    rmSync(join(this.folder, 'data'), { recursive: true });
  }
}

export class Bench {
  secrets = new Map();
  pods = new Map();
  /** The name of each write and call that took place. */
  done = [];
  /** Told of each step, before and after it. If it answers true, the hooks crash there. */
  crashAt = () => false;
  outage = undefined;
  device = { metadata: { namespace: 'hsm-secrets', name: 'dev', generation: 1 }, spec: {} };
  #version = 1;
  #reconcilers = [];

  constructor(node, name, spec = {}) {
    this.node = node;
    this.name = { namespace: 'shop', name };
    this.server = OpenBaoServer.parse({ metadata: { ...STORED, ...this.name, generation: 1 }, spec });
    this.members = Array.from({ length: spec.replicas ?? 1 }, () => new Process());
    this.restartAgent();
    this.restartHooks();
  }

  restartAgent() {
    const own = openBaoCalls(
      async () => this.node.keyring,
      () => [],
    );
    this.calls = { ...this.node.calls, ...own };
  }

  restartHooks() {
    this.reconciler = this.newReconciler();
  }

  newReconciler() {
    let dead = false;
    const step = async (name, work) => {
      const crash = (when) => {
        if (!dead && this.crashAt(`${when} ${name}`)) {
          dead = true;
          this.restartHooks();
        }
        if (dead) throw new Fault('Superseded', 'the hooks have crashed');
      };
      crash('before');
      const result = await work();
      this.done.push(name);
      crash('after');
      return result;
    };
    const write = ({ metadata, data }) => {
      const kept = Object.fromEntries(Object.entries(data).filter(([, value]) => value !== null));
      const stored = { ...STORED, ...metadata, resourceVersion: `${++this.#version}` };
      this.secrets.set(keyOf(metadata), Secret.parse({ metadata: stored, data: kept }));
      return true;
    };
    const kube = {
      get: async (_resource, at) => this.secrets.get(keyOf(at)),
      create: (_resource, secret) =>
        step(`create ${Object.keys(secret.data)[0]}`, () => !this.secrets.has(keyOf(secret.metadata)) && write(secret)),
      request: (_verb, path, _schema, { metadata, data }) =>
        step(`set ${Object.keys(data)[0]}`, () => {
          const old = [...this.secrets.values()].find((secret) => pathOf(SECRETS, secret.metadata) === path);
          if (old?.metadata.resourceVersion !== metadata.resourceVersion) throw new Fault('Conflict', 'it has changed');
          write({ metadata: old.metadata, data: { ...old.data, ...data } });
        }),
    };
    const call = (name, input) => step(name, () => this.calls[name](input));
    const state = Object.defineProperty({}, 'outage', { get: () => this.outage });
    const client = {
      state,
      call: (name, input) => (this.outage ? Promise.reject(this.outage) : call(name, input)),
      writes: { write: (input) => client.call('write', input) },
      callEach: (name, input) => Promise.allSettled([call(name, input)]),
    };
    const pods = this.pods;
    const secrets = { get: (key) => this.secrets.get(key), load: async () => undefined };
    const dependencies = { kube, secrets, pods, choose: () => ({ device: this.device, client }) };
    const job = { parent: () => this.server, stopped: () => false, trigger: String, changed: String };
    this.#reconcilers.push(new ServerReconciler(dependencies, job));
    return this.#reconcilers.at(-1);
  }

  /** Resolves once no operation is under way. */
  idle = (reconcilers = [this.reconciler]) =>
    eventually(() => !reconcilers.flatMap(({ operations }) => operations).some(({ busy }) => busy));
  keyOf = (suffix) => `${keyOf(this.name)}-${suffix}`;
  secret = (suffix) => this.secrets.get(this.keyOf(suffix));
  count = (name) => this.done.filter((each) => each === name).length;
  member = (at = 0) => new Member(this.name, this.members[at].ip, atob(this.secret('openbao-shares').data['ca.crt']));
  bundle = async () =>
    openBundle(this.secret('openbao-shares').data['shares.age'], this.name, await this.node.keyring.openers());

  loginOf(role) {
    const { data } = this.secret(role);
    return { role_id: atob(data['role-id']), secret_id: atob(data['secret-id']) };
  }

  logIn = (body) => this.member().ask('POST', 'auth/approle/login', { body });
  adminToken = async () => (await this.logIn(this.loginOf('admin'))).json.auth.client_token;

  edit(spec) {
    const metadata = { ...this.server.metadata, generation: this.server.metadata.generation + 1 };
    this.server = OpenBaoServer.parse({ metadata, spec: { ...this.server.spec, ...spec } });
  }

  /** Starts each member that is not running, as a kubelet would, once there is a certificate. */
  startMembers() {
    const tls = this.secret('openbao-tls');
    for (const [at, member] of this.members.entries()) {
      if (tls && !member.child && !member.held) member.start(tls.data);
      const status = { podIP: member.ip, conditions: [{ type: 'Ready', status: 'True' }] };
      if (tls) this.pods.set(this.keyOf(`openbao-${at}`), { metadata: { annotations: member.annotations }, status });
    }
  }

  /** As a StatefulSet does that is scaled to 0. */
  async deletePods() {
    for (const member of this.members) await member.kill().then(() => (member.annotations = {}));
    this.pods.clear();
  }

  /** Runs rounds until a condition has this reason, or one of `A|B`, and gives the status. */
  reaches = (reason, type = 'Ready') =>
    eventually(async () => {
      this.startMembers();
      const { reconciler, server } = this;
      await reconciler.run();
      if (reconciler.findings?.replacing) await this.deletePods();
      await pause(100);
      assert.is(reconciler.findings?.generation, server.metadata.generation);
      const status = statusOf({ server, findings: reconciler.findings, now: new Date() });
      assert.match(conditionOf(status, type).reason, new RegExp(`^(${reason})$`), JSON.stringify(status.conditions));
      return { ...status, message: conditionOf(status, type).message };
    }, START_MS);

  async stop() {
    await Promise.all(this.members.map((member) => member.kill()));
    await Promise.all(this.#reconcilers.flatMap(({ operations }) => operations.map((operation) => operation.stop())));
  }
}

/** A suite on one token. Its `onBench` tests run side by side, and each is given the function that makes its bench. */
export function benchSuite(name) {
  const test = suite(name);
  let pool;
  let count = 0;
  test.before(async () => (pool = await startPool()));
  test.after(() => pool.stop());
  const onBench = (title, body) =>
    test.alongside(title, async () => {
      let bench;
      try {
        await body((spec, server = `bao-${count++}`) => (bench = new Bench(pool.node, server, spec)));
      } finally {
        await bench?.stop();
      }
    });
  return Object.assign(test, { onBench });
}
