import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import * as z from 'zod';
import { CLUSTER_ENCRYPTIONS, SECRETS } from '../../api/kube/resource.ts';
import { hashOf } from '../../api/wire/encryption-file.ts';
import { CONFIG_SECRET, ENCRYPTION_AGENT } from '../../api/wire/encryption.ts';
import { configPath } from '../../api/wire/kms-node.ts';
import { Credentials } from '../../dev/credentials.ts';
import { encryptionFolder, kubeconfigPath, nodeName, numbered } from '../../dev/layout.ts';
import { exchange } from '../../platform/http/client.ts';
import { Kube } from '../../platform/kube/client.ts';
import { pause } from '../../platform/schedule.ts';
import { eventually } from '../suite.ts';
import { at, encoded, manifest, MARKER } from './cluster.ts';

export const PARENT = '/cluster';
export const VALUE = encoded({ value: MARKER });

/** What a test does to a stack's encryption at rest. */
export class Encrypting {
  /** By server: the file that it was last restarted for. */
  #restartedFor = new Map();

  constructor(stack) {
    this.stack = stack;
  }

  get servers() {
    return Array.from({ length: this.stack.info.apiServers }, (_, index) => index + 1);
  }

  client = (server) => new Kube({ kubeconfig: kubeconfigPath(this.stack.dir, server), fieldManager: 'test' });
  folder = (server) => encryptionFolder(this.stack.dir, nodeName(server));
  file = (server) => readFileSync(configPath(this.folder(server)));
  status = async () => (await this.stack.get(CLUSTER_ENCRYPTIONS, PARENT)).status;
  condition = async (type) => (await this.status()).conditions.find((each) => each.type === type);
  create = (spec) => this.stack.kube.create(CLUSTER_ENCRYPTIONS, manifest(CLUSTER_ENCRYPTIONS, PARENT, { spec }));
  change = (spec) => this.stack.patch(CLUSTER_ENCRYPTIONS, PARENT, { spec });
  reasons = async () => new Set((await this.stack.events('default/cluster')).map(({ reason }) => reason));
  write = (key, server = 1) => this.client(server).create(SECRETS, manifest(SECRETS, key, { data: VALUE }));

  /** With its children. The garbage collector can be slow after an API server's restart. */
  async delete() {
    await this.stack.delete(CLUSTER_ENCRYPTIONS, PARENT);
    const children = `secret/${CONFIG_SECRET} daemonset/${ENCRYPTION_AGENT}`;
    await this.stack.kubectl(`-n hsm-secrets delete --ignore-not-found --wait=false ${children}`);
  }

  async reads(...keys) {
    for (const server of this.servers)
      for (const key of keys) assert.equal((await this.client(server).get(SECRETS, at(key), z.any())).data, VALUE);
  }

  isReady = async (server) =>
    (await this.client(server).stream('/readyz', AbortSignal.timeout(5000))).resume().statusCode === 200;

  /** A server loads its file when it starts, and otherwise once a minute. */
  async restart(server) {
    const name = numbered('kube-apiserver', server);
    const before = this.stack.processes.pidOf(name);
    this.#restartedFor.set(server, hashOf(this.file(server)));
    this.stack.kill(name)();
    await eventually(async () => this.stack.processes.pidOf(name) !== before && (await this.isReady(server)), 90_000);
  }

  /** Waits until there is nothing left to do. With `hurry`, it restarts each server that has a new file. */
  async settles(reason, { hurry = false, ms = 400_000 } = {}) {
    return eventually(async () => {
      const { metadata, status } = await this.stack.get(CLUSTER_ENCRYPTIONS, PARENT);
      for (const server of hurry ? this.servers : []) {
        const { message = '' } = status.servers?.find(({ node }) => node === nodeName(server)) ?? {};
        const isNew = this.#restartedFor.get(server) !== hashOf(this.file(server));
        if (isNew && message.includes('yet to load')) await this.restart(server);
      }
      const ready = status.conditions.find(({ type }) => type === 'Ready');
      // A step can take a minute, and this keeps the waiting from being the stack's main load.
      if (ready.reason !== reason) await pause(250);
      assert.is(ready.reason, reason, `it is ${ready.reason}, not ${reason}: ${ready.message}`);
      assert.is(status.observedGeneration, metadata.generation);
      return { ...status, ready };
    }, ms);
  }

  /** Calls the stack's etcd through its JSON gateway, and resolves to each message of the answer. */
  async etcd(method, request = {}) {
    const command = readFileSync(join('/proc', `${this.stack.processes.pidOf('etcd')}`, 'cmdline'), 'utf8');
    const [ca, cert, key] = ['etcd-ca.crt', 'etcd.crt', 'etcd.key'].map((name) =>
      readFileSync(new Credentials(this.stack.dir).path(name)),
    );
    const url = new URL(`/v3/${method}`, command.match(/(?<=--advertise-client-urls=)[^\0]+/)[0]);
    const { status, body } = await exchange(url, { method: 'POST', body: JSON.stringify(request), ca, cert, key });
    assert.is(status, 200, body.slice(0, 200));
    return body
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  }

  /** How etcd's raw values of a resource begin, each prefix once. */
  async prefixes(resource = 'secrets') {
    const range = { key: btoa(`/registry/${resource}/`), range_end: btoa(`/registry/${resource}0`) };
    const [{ kvs }] = await this.etcd('kv/range', range);
    return [
      ...new Set(kvs.map(({ value }) => /^k8s:enc:\w+:v\d:[^:]+:/.exec(atob(value))?.[0] ?? 'plaintext')),
    ].toSorted();
  }

  /** A snapshot, taken as the docs say: once etcd's history from before the migration is gone. */
  async snapshot() {
    const [{ header }] = await this.etcd('kv/range', { key: btoa('/') });
    await this.etcd('kv/compaction', { revision: header.revision, physical: true });
    await this.etcd('maintenance/defragment');
    const parts = await this.etcd('maintenance/snapshot');
    return Buffer.concat(parts.map(({ result }) => Buffer.from(result.blob, 'base64')));
  }
}
