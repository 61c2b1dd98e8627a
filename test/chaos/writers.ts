// Writers to each kind of source. A value is a count, so that a Secret that goes back shows it.
import { setTimeout as delay } from 'node:timers/promises';
import {
  CLUSTER_HSM_SECRETS,
  KMS_SECRETS,
  REMOTE_OPENBAOS,
  SECRETS,
  VAULT_SECRETS,
  VAULTS,
} from '../../api/kube/resource.ts';
import { exchange } from '../../platform/http/client.ts';
import { encoded, hsmSecret, manifest, MARKER } from '../e2e/cluster.ts';
import { PROJECT } from '../fakes/kms.ts';
import { SERVER_NAME } from '../vault.ts';

const valuesOf = (count) => ({ count: `${count}`, again: `${MARKER} ${count}` });

/** Longer than the hooks wait for a silent agent, and shorter than a freeze can be. */
const PATIENCE_MS = 6000;
/** A write that fails for one of these has reached no token. */
const REFUSALS = new Set(['AgentUnreachable', 'NoAgent', 'NoQuorum', 'NoToken', 'NoRoom', 'Superseded', 'RateLimited']);
const COPIES = ['copy-a', 'copy-b'];

export const namespaceOf = (name, labels) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });

/** A path on the tokens, which records each read and write of it for history.ts. */
class RecordedPath {
  writes = [];
  reads = [];

  constructor(stack, path) {
    Object.assign(this, { stack, path });
  }

  async write(values) {
    const { data, error, ...times } = await this.#call('PUT', { data: values });
    const failure = REFUSALS.has(error?.reason) ? 'refused' : 'unconfirmed';
    this.writes.push({ value: values.count, ...times, outcome: data ? 'acknowledged' : failure });
    if (!data) throw new Error(`${this.path}: ${error?.message ?? 'no answer'}`);
  }

  /** A read without a majority says that it may be stale, so it is left out. */
  async read() {
    const { data, error, ...times } = await this.#call('GET');
    const value = data?.quorate ? atob(data.data.count) : error?.reason === 'PathNotFound' && 'nothing';
    if (value) this.reads.push({ value, ...times });
    return value;
  }

  async keepReading(signal) {
    for (; !signal.aborted; await delay(200)) await this.read();
  }

  async #call(method, body) {
    const url = new URL(`http://${this.stack.info.api}/api/v1/hsm/secrets/${encodeURIComponent(this.path)}`);
    const request = { method, headers: { authorization: `Bearer ${this.stack.token}` }, body: JSON.stringify(body) };
    const began = performance.now();
    const reply = await exchange(url, request, PATIENCE_MS).catch(() => undefined);
    const { data, error } = JSON.parse(reply?.body ?? '{}');
    return { data, error, began, ended: performance.now() };
  }
}

class Writer {
  /** The last count that was sent, and the last that was acknowledged. */
  sent = 0;
  acknowledged = 0;
  refused = 0;

  /** `object` delivers what is sent to the Secrets `targets`. */
  constructor(key, object, send, targets = object ? [key] : []) {
    Object.assign(this, { key, object, send, targets });
  }

  async write() {
    await this.send(valuesOf(++this.sent));
    this.acknowledged = this.sent;
  }

  async run(random, signal) {
    while (!signal.aborted) {
      await this.write().catch(() => this.refused++);
      await delay(200 + 1500 * random());
    }
  }
}

export async function writersOn(stack, kms, vault) {
  await vault.allow('chaos', 'secret/data/*');
  kms.logins['universal-auth'] = () => true;
  const login = { clientId: 'id', clientSecret: 'secret', ...(await vault.appRole('chaos')), 'ca.crt': vault.ca.cert };
  const from = (key) => ({ name: 'login', key });
  await stack.apply(
    manifest(SECRETS, 'default/login', { data: encoded(login) }),
    manifest(VAULTS, 'default/main', { spec: { backendRef: { kind: 'RemoteOpenBao', name: 'main' } } }),
    manifest(REMOTE_OPENBAOS, 'default/main', {
      spec: {
        url: vault.url,
        tls: { enabled: true, caBundleRef: { name: 'login' }, serverName: SERVER_NAME },
        auth: { method: 'approle', approle: { roleIdRef: from('role_id'), secretIdRef: from('secret_id') } },
      },
    }),
  );

  const paths = new Map();
  const sendTo = (path) => {
    if (!paths.has(path)) paths.set(path, new RecordedPath(stack, path));
    return (values) => paths.get(path).write(values);
  };
  const onToken = (name, spec) =>
    new Writer(`default/${name}`, hsmSecret(`default/${name}`, spec), sendTo(`default/${name}`));
  const rival = (name) =>
    new Writer(`rival ${name}`, undefined, ({ count }) => sendTo('default/contested')({ count: `${name}${count}` }));
  await stack.apply(...COPIES.map((name) => namespaceOf(name, { copies: 'yes' })));
  const everywhere = manifest(CLUSTER_HSM_SECRETS, '/all', {
    spec: { hsmPath: 'shared/all', namespaceSelector: { matchLabels: { copies: 'yes' } } },
  });
  const ref = (secretName) => ({ secretName, secretNamespace: 'default' });
  const kmsSpec = {
    hostAPI: kms.origin,
    syncConfig: { instantUpdates: true },
    authentication: {
      universalAuth: {
        credentialsRef: ref('login'),
        secretsScope: { projectId: PROJECT.id, envSlug: 'prod', secretsPath: '/' },
      },
    },
    managedKubeSecretReferences: [ref('kms')],
  };
  const vaultSpec = { vaultRef: { name: 'main' }, path: 'secret/chaos', syncInterval: 5 };
  const writers = [
    ...['one', 'two'].map((name) => onToken(name)),
    ...['a', 'b'].map(rival),
    new Writer(
      '/all',
      everywhere,
      sendTo('shared/all'),
      COPIES.map((namespace) => `${namespace}/all`),
    ),
    onToken('kept', { target: { policy: 'Kept' } }),
    new Writer('default/kms', manifest(KMS_SECRETS, 'default/kms', { spec: kmsSpec }), async (values) =>
      kms.set('/', values),
    ),
    new Writer('default/vault', manifest(VAULT_SECRETS, 'default/vault', { spec: vaultSpec }), (values) =>
      vault.put('chaos', values),
    ),
  ];
  return { writers, paths };
}
