import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { foldersIn } from '../../agent/store/disk/folder.ts';
import { HSM_DEVICES, PODS, SECRETS } from '../../api/kube/resource.ts';
import { RECORDS_DIR } from '../../api/names.ts';
import { down } from '../../dev/control.ts';
import { hostPath, nodeName } from '../../dev/layout.ts';
import { DEV_PIN, softHsmIn } from '../../dev/softhsm.ts';
import { newToken, plug, pluggedIn, unplug } from '../../dev/tokens.ts';
import { openToken } from '../agent/envelope/live-pool.ts';
import { openStore, read } from '../agent/store/bench.ts';
import { realToken } from '../agent/store/real-token.ts';
import { encoded, hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { Encrypting } from '../e2e/encrypting.ts';
import { Stack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';
import { Alerts } from './alerts.ts';

const SEALED = 'default/sealed';
export const valueOf = (text) => ({ key: `${MARKER}-${text}` });

/** A stack in use, with a record of all the data that it should have. */
export class Site extends Stack {
  patienceMs = 90_000;
  pin = DEV_PIN;
  alerts = new Alerts(this);
  /** Set once etcd is encrypted through the KMS plugin. */
  encryption;
  /** The values on the tokens by path, and in the delivered Secrets by name. */
  stored = new Map();
  delivered = new Map();
  /** The HSMSecrets, as Git would have them. */
  manifests = [];

  async fill() {
    await this.write('default/db', valueOf('first'));
    await this.write('default/db', { ...valueOf('second'), user: 'shop' });
    await this.write('default/binary', { key: Buffer.of(0, 255, 10, 128) });
    await this.write('undelivered', valueOf('undelivered'));
    const secret = manifest(SECRETS, SEALED, { data: encoded(valueOf('sealed')) });
    await this.commit(await this.hsm.json('seal', { input: JSON.stringify(secret) }), valueOf('sealed'));
    for (const path of ['default/db', 'default/binary']) await this.commit(hsmSecret(path), this.stored.get(path));
    await this.settled();
  }

  async commit(object, values) {
    this.manifests.push(object);
    this.delivered.set(`${object.metadata.namespace}/${object.metadata.name}`, values);
    await this.apply(object);
  }

  /** Notes what a path, and the Secret of that name, should now hold. No values is a deleted path. */
  expect(path, values) {
    if (values) this.stored.set(path, values);
    else this.stored.delete(path);
    if (values && this.delivered.has(path)) this.delivered.set(path, values);
  }

  async write(path, values) {
    await eventually(() => this.store(path, values), this.patienceMs);
    this.expect(path, values);
  }

  /** Writes a file in the folder that commands run in. */
  file(name, content) {
    writeFileSync(join(this.dir, name), content);
    return name;
  }

  configure = (spec) => this.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec });
  setPinSecret = (values) =>
    this.patch(SECRETS, 'hsm-secrets/hsm-pin', { data: { 'old-pin': null, ...encoded(values) } });

  /** For a change of the HSMDevice that replaces the agents. */
  async reconfigure(spec) {
    const uids = async () =>
      (await this.list(PODS, 'hsm-secrets'))
        .filter(({ metadata }) => metadata.name.startsWith('dev-'))
        .map(({ metadata }) => metadata.uid);
    const before = await uids();
    await this.configure(spec);
    await eventually(
      async () => (await uids()).filter((uid) => !before.includes(uid)).length === this.info.nodes,
      this.patienceMs,
    );
    await this.healthy();
  }

  async addRecoveryKey() {
    const identity = await generateIdentity();
    this.file('recovery.txt', identity);
    await this.configure({ recoveryRecipients: [await identityToRecipient(identity)] });
  }

  async encrypt() {
    await this.addRecoveryKey();
    this.encryption = new Encrypting(this);
    await this.encryption.create({ type: 'kms' });
    await this.encryption.settles('EncryptionCompleted', { hurry: true });
  }

  /** Waits for a condition of the ClusterEncryption. */
  encryptionShows = (type, status) =>
    eventually(async () => {
      const found = await this.encryption.condition(type);
      assert.is(found.status, status, found.message);
      return found;
    }, this.patienceMs);

  recordsOn = (node) => hostPath(this.dir, nodeName(node), RECORDS_DIR);
  pluggedInto = (node) => pluggedIn(this.dir, nodeName(node));
  get plugged() {
    return Array.from({ length: this.info.nodes }, (_, index) => this.pluggedInto(index + 1)).flat();
  }

  tokens = async () => (await this.api('GET', '/hsm/pool')).data.tokens;
  plug = (serial, node) => plug(this.dir, serial, node);

  async plugNew(node) {
    const serial = await newToken(this.dir, 'dev', this.pin);
    this.plug(serial, node);
    return serial;
  }

  async unplug(...serials) {
    for (const serial of serials) unplug(this.dir, serial);
    const isGone = ({ serialNumber, health }) => health === 'Missing' || !serials.includes(serialNumber);
    await eventually(async () => (await this.tokens()).every(isGone), this.patienceMs);
  }

  /** Waits until `kubectl hsm pool` would list the token with this health. */
  shows = (serial, wanted) =>
    eventually.passes(async () => {
      const found = (await this.tokens()).filter(({ serialNumber }) => serialNumber === serial);
      assert.ok(
        found.some(({ health }) => health === wanted),
        `${serial} is not ${wanted}: ${JSON.stringify(found)}`,
      );
    }, this.patienceMs);

  /** Waits until the members are the tokens that are plugged in, and all is well with them. */
  healthy = () =>
    eventually.passes(async () => {
      const found = (await this.tokens()).map(({ serialNumber, health, pin, message }) => [
        serialNumber,
        health,
        pin,
        message,
      ]);
      assert.equal(
        found.map(String).toSorted(),
        this.plugged.map((serial) => `${serial},Healthy,Accepted,`).toSorted(),
      );
    }, this.patienceMs);

  /** Waits until every member has its records in this place. */
  async keeps(place) {
    await eventually(async () => (await this.tokens()).every(({ storage }) => storage === place), this.patienceMs);
    await this.healthy();
  }

  /** Waits for a condition of the HSMPool. */
  poolShows = (type, reason) =>
    eventually(async () => {
      const found = (await this.pool()).conditions.find((each) => each.type === type);
      assert.is(found?.reason, reason, found?.message);
      return found;
    }, this.patienceMs);

  async secretsHold() {
    await Promise.all([...this.delivered].map(([key, values]) => this.holds(key, values)));
  }

  async settled() {
    await this.healthy();
    await this.secretsHold();
    await Promise.all([...this.delivered.keys()].map((key) => this.reaches(key, 'InSync')));
  }

  /** Opens a token that no agent has. */
  async withStore(serial, work) {
    const module = realToken(softHsmIn(join(this.dir, 'tokens', serial)), this.pin).module();
    try {
      return await work(await openStore(module, { pin: this.pin }));
    } finally {
      await module.close();
    }
  }

  async #compareToken(serial) {
    const node = [1, 2, 3].find((each) => this.pluggedInto(each).includes(serial));
    const module = realToken(softHsmIn(join(this.dir, 'tokens', serial)), this.pin).module();
    try {
      const { store } = (await openToken(module, { pin: this.pin, folders: foldersIn(this.recordsOn(node)) })).opened
        .storage;
      const paths = [...store.heads.values()].filter(({ deleted }) => !deleted).map(({ path }) => path);
      const found = await Promise.all(paths.map(async (path) => [path, await read(store, path)]));
      const expected = [...this.stored].map(([path, values]) => [path, encoded(values)]);
      assert.equal(Object.fromEntries(found), Object.fromEntries(expected), `token ${serial} has other data`);
    } finally {
      await module.close();
    }
  }

  async powerOff() {
    await this.alerts.stop();
    await down(this.dir);
  }

  powerOn = () => this.start({ dir: this.dir, nodes: this.info.nodes });

  /**
   * Stops every process, and reads each token by itself. After the start, the Secrets must be in etcd as they were, and
   * must come back from the tokens when they are deleted.
   */
  async coldStartAndCompare() {
    await this.powerOff();
    await Promise.all(this.plugged.map((serial) => this.#compareToken(serial)));
    await this.powerOn();
    for (const [key, values] of this.delivered)
      assert.equal((await this.get(SECRETS, key))?.data, encoded(values), key);
    await this.healthy();
    for (const key of this.delivered.keys()) await this.delete(SECRETS, key);
    await this.settled();
    if (!this.encryption) return;
    for (const prefix of await this.encryption.prefixes()) assert.match(prefix, /^k8s:enc:kms:v2:/);
    await this.encryptionShows('CanStartCold', 'True');
  }
}
