import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { down, environmentOf, launch } from '../../dev/control.ts';
import { readInfo } from '../../dev/layout.ts';
import { Processes } from '../../dev/processes.ts';
import { softHsmModule } from '../../dev/programs.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { serialsIn } from '../../dev/tokens.ts';
import { exchange } from '../../platform/http/client.ts';
import { plugin, succeed } from '../command.ts';
import { eventually, scratch, suite } from '../suite.ts';
import { Cluster, encoded, hsmSecret } from './cluster.ts';
import { assertNothingLeaked } from './leaks.ts';

/** Once an API server is back, each watch of the engine and of Kubernetes' controllers may back off for 60 s, twice. */
const REWATCH_MS = 150_000;

/** A real local stack, and what a test does to it. */
export class Stack extends Cluster {
  killed = new Set();

  async start({ nodes = 1, tokens = 1, dir = scratch(), build, ...more } = {}) {
    // `build` is the folder of another checkout, which has been built.
    const control = build ? await import(resolve(build, 'dist/dev/control.js')) : { launch };
    await control.launch({ dir, nodes, tokens, detach: false, ...more });
    this.info = readInfo(dir);
    this.processes = new Processes(dir);
    this.connect(dir, environmentOf(dir));
    this.token = await this.tokenOf('hsm-secrets/kubectl-hsm');
    this.serials = serialsIn(dir);
    return this;
  }

  async stop() {
    if (!this.info) return;
    try {
      await assertNothingLeaked(this);
    } finally {
      this.disconnect();
      await down(this.dir);
      this.info = undefined;
    }
  }

  dev = (args) => succeed('hsm-secrets', ['dev', ...args.replace('DIR', this.dir).split(' ')], { env: this.env });
  metrics = async (address = this.info.metrics) => (await exchange(new URL(`http://${address}/metrics`), {})).body;
  async api(method, route, body, token = this.token) {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const reply = await exchange(new URL(`http://${this.info.api}/api/v1${route}`), {
      method,
      headers,
      body: body && JSON.stringify(body),
    });
    return { status: reply.status, ...JSON.parse(reply.body) };
  }

  /** The status with which one of this stack's agents answers a caller. */
  async callAgent(podIp, token) {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    return (
      await exchange(new URL(`https://${podIp}:9090/v1/call/list`), {
        method: 'POST',
        headers,
        body: '{}',
        rejectUnauthorized: false,
      })
    ).status;
  }

  /** `kubectl hsm` in direct mode, on one of the stack's tokens. */
  direct(serial, pin = DEV_PIN) {
    const env = {
      HSM_PIN: pin,
      SOFTHSM2_CONF: join(this.dir, 'tokens', serial, 'softhsm2.conf'),
      XDG_STATE_HOME: this.dir,
    };
    return plugin(['--module', softHsmModule()], { env });
  }

  /** Replaces a secret through the REST API, which is quicker than starting the plugin. */
  async store(path, values, query = '') {
    const reply = await this.api('PUT', `/hsm/secrets/${encodeURIComponent(path)}${query}`, {
      binaryData: encoded(values),
    });
    assert.is(reply.status, 201, reply.error?.message);
    return reply.data;
  }

  /** Stores values at the path `key`, and waits for a Secret of that name to hold them. */
  async deliver(key, values, spec) {
    await this.store(key, values);
    await this.apply(hsmSecret(key, spec));
    await this.reaches(key, 'InSync');
    return this.holds(key, values);
  }

  /** Kills one of the stack's processes, and gives the function that lets it start again. */
  kill(name) {
    const hold = join(this.dir, 'run', `${name}.hold`);
    writeFileSync(hold, '');
    this.killed.add(name);
    if (name.startsWith('kube-apiserver')) this.patienceMs = Math.max(this.patienceMs, REWATCH_MS);
    process.kill(this.processes.pidOf(name), 'SIGKILL');
    return () => rmSync(hold);
  }

  /** Waits for the operator's writes to end, then sees that none follows. It resolves to how many there have been. */
  assertSilent() {
    // A watch that comes back late after an API server's restart brings news, and so a write.
    return eventually(() => this.#assertSilentOnce(), this.killed.has('kube-apiserver') ? REWATCH_MS : 0);
  }

  async #assertSilentOnce() {
    const settled = await eventually(async () => {
      const count = this.writes().length;
      await delay(2500);
      return this.writes().length === count && count;
    });
    // Silence has no event to wait for. This outlasts rechecks, and the wait before a restart.
    await delay(10_000);
    assert.equal(
      this.writes()
        .slice(settled)
        .map(({ verb, requestURI }) => `${verb} ${requestURI}`),
      [],
    );
    return settled;
  }

  log = (name) => readFileSync(this.processes.logPath(name), 'utf8');

  /** The API server's log of writes. */
  writes() {
    const lines = this.log('audit').split('\n').slice(0, -1);
    return lines
      .map((line) => JSON.parse(line))
      .filter(({ user }) => user.username.startsWith('system:serviceaccount:hsm-secrets:'));
  }
}

/** A suite with a stack of its own. Its last test stops the stack. `options` may be a function that runs first. */
export function onStack(name, options) {
  const [test, stack] = [suite(name), new Stack()];
  test.before(async () => stack.start(typeof options === 'function' ? await options() : options));
  test.after(() => stack.stop());
  const run = (missing) => {
    test('no value or PIN is in a log, Event, status, annotation, metric or command line', () => stack.stop());
    test.run(missing);
  };
  return { test, stack, run };
}
