// A control-plane node's folders, a real SoftHSM token, and the compiled plugin as a process.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { ask } from '../../../agent/kms-plugin/local-calls.ts';
import { SUPPLY_KEYS } from '../../../api/wire/kms-calls.ts';
import { controlPath, keyPath, keysFolder, socketEndpoint, socketPath } from '../../../api/wire/kms-node.ts';
import { commandPath } from '../../../dev/layout.ts';
import { softHsmModule } from '../../../dev/programs.ts';
import { DEV_PIN, softHsmConf, softHsmIn } from '../../../dev/softhsm.ts';
import { seal } from '../../../platform/envelope.ts';
import { writeWhole } from '../../../platform/whole-file.ts';
import { plugin } from '../../command.ts';
import { eventually, scratch } from '../../suite.ts';
import { realToken, softHsmToken } from '../store/real-token.ts';
import { Cluster } from '../pin/cluster.ts';

const { KeyManagementService } = loadPackageDefinition(loadSync(join(import.meta.dirname, 'kms.proto'))).v2;

/** Gives the token of `module` a key and a pool identity, and resolves to the pool's recipients. */
export async function enrol(module, pin) {
  const token = await new Cluster(pin).start(module);
  await token.tend(true);
  await token.opened.keyring.ensureKey();
  await token.opened.keyring.createIdentity();
  const { identities } = token.opened.keyring;
  await module.close();
  return { recipients: identities, serial: token.serial };
}

let original;

/** All are copies of one, so they are of one pool. */
export async function poolToken() {
  if (!original) {
    const first = await softHsmToken();
    original = { folder: first.folder, ...(await enrol(first.module(), DEV_PIN)) };
  }
  const folder = scratch();
  cpSync(join(original.folder, 'store'), join(folder, 'store'), { recursive: true });
  return { ...original, ...realToken(softHsmIn(folder), DEV_PIN), folder };
}

export async function triesOf(token) {
  const module = token.module();
  const [{ tries }] = await module.exclusively(() => module.call('slots'));
  await module.close();
  return tries;
}

export class Node {
  root = scratch();
  dir = join(this.root, 'encryption');
  pinFile = join(this.root, 'token/pin');
  /** As in the local stack, each file in it is a token that is plugged in. */
  ports = join(this.root, 'ports');
  recoveryFile = join(this.root, 'recovery.txt');
  args = ['--module', softHsmModule()];
  env = {};
  recipients = [];
  log = '';
  hsm = plugin([], { env: { XDG_STATE_HOME: this.root, KUBECONFIG: join(this.root, 'none') } });
  #child;

  /** With its PIN file, and its token plugged in. */
  static async create() {
    const node = new Node();
    node.token = await poolToken();
    await node.prepare(node.token.recipients, DEV_PIN);
    node.plug();
    return node;
  }

  async prepare(recipients, pin) {
    for (const folder of [keysFolder(this.dir), dirname(this.pinFile), this.ports])
      mkdirSync(folder, { recursive: true });
    const identity = await generateIdentity();
    writeFileSync(this.recoveryFile, `${identity}\n`);
    writeFileSync(this.pinFile, pin);
    this.recipients = [...recipients, await identityToRecipient(identity)];
  }

  plug() {
    symlinkSync(join(this.token.folder, 'store'), join(this.ports, 'token'));
    writeWhole(join(this.ports, 'token.conf'), softHsmConf(join(this.ports, 'token')));
  }

  unplug() {
    for (const name of ['token.conf', 'token']) rmSync(join(this.ports, name));
  }

  async addKey(id, { key = randomBytes(32), recipients = this.recipients } = {}) {
    writeWhole(keyPath(this.dir, id), await seal('kek', key, recipients, String(id)));
    return key;
  }

  get command() {
    return [commandPath('hsm-secrets'), 'kms-plugin', '--dir', this.dir, '--pin-file', this.pinFile, ...this.args];
  }

  async start() {
    const env = { PATH: process.env.PATH, SOFTHSM2_CONF: this.ports, ...this.env };
    this.#child = spawn(process.execPath, this.command, { env, stdio: ['ignore', 'ignore', 'pipe'] });
    this.#child.stderr.on('data', (chunk) => (this.log += chunk));
    await eventually(() => this.state());
  }

  /** It also checks what the plugin has logged. */
  async stop(signal = 'SIGTERM') {
    const child = this.#child;
    this.#child = undefined;
    if (child?.exitCode === null) await Promise.all([once(child, 'exit'), child.kill(signal)]);
    if (child && signal === 'SIGTERM') assert.is(child.exitCode, 0, this.log);
    for (const secret of [DEV_PIN, 'AGE-SECRET-KEY', '"frames":']) assert.not.match(this.log, secret);
  }

  async restart(signal) {
    await this.stop(signal);
    await this.start();
  }

  state = () => ask(controlPath(this.dir), SUPPLY_KEYS, { keys: [] });
  hasSocket = (id) => existsSync(socketPath(this.dir, id));

  serves = (...ids) =>
    eventually.passes(async () => {
      const { serving, waiting } = await this.state();
      assert.equal(serving, ids, `it serves [${serving}]: ${JSON.stringify(waiting)}`);
    });

  /** Waits until the plugin gives this reason for not opening a key. */
  waits = (id, reason, message = /./) =>
    eventually.passes(async () => {
      const found = (await this.state()).waiting.find(({ path }) => path === keyPath(this.dir, id));
      assert.is(found?.reason, reason, found?.message);
      assert.match(found.message, message);
    });

  async call(id, method, request = {}) {
    const options = { 'grpc.use_local_subchannel_pool': 1 };
    const client = new KeyManagementService(socketEndpoint(this.dir, id), credentials.createInsecure(), options);
    try {
      return await new Promise((resolve, reject) =>
        client[method](request, { deadline: Date.now() + 20_000 }, (error, reply) =>
          error ? reject(error) : resolve(reply),
        ),
      );
    } finally {
      client.close();
    }
  }

  /** Encrypts a seed, and gives the check that it still decrypts. */
  async stored(id) {
    const plaintext = randomBytes(32);
    const wrapped = await this.call(id, 'Encrypt', { plaintext, uid: 'a' });
    const reads = async (node = this) =>
      assert.equal((await node.call(id, 'Decrypt', { ...wrapped, uid: 'b' })).plaintext, plaintext);
    return { ...wrapped, reads };
  }
}
