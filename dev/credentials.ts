import { generateKeyPairSync } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Certified, certify } from '../platform/http/certificate.ts';

type Pair = Pick<Certified, 'cert' | 'key'>;

/** A stack's certificates and keys. Each is made once. */
export class Credentials {
  readonly #folder: string;

  constructor(dir: string) {
    this.#folder = join(dir, 'pki');
  }

  path(file: string): string {
    return join(this.#folder, file);
  }

  async create(host: string): Promise<void> {
    mkdirSync(this.#folder, { recursive: true });
    const hosts = [host, '127.0.0.1', 'localhost', '10.96.0.1', 'kubernetes.default.svc'];
    const [ca, etcdCa] = [await this.pair('ca', 'CN=ca'), await this.pair('etcd-ca', 'CN=etcd-ca')];
    await this.pair('etcd', 'CN=etcd', etcdCa, hosts);
    await this.pair('apiserver', 'CN=kube-apiserver', ca, hosts);
    await this.pair('admin', 'O=system:masters, CN=admin', ca);
    await this.pair('controller-manager', 'CN=system:kube-controller-manager', ca);
    await this.pair('scheduler', 'CN=system:kube-scheduler', ca);
    if (existsSync(this.path('sa.key'))) return;
    const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    writeFileSync(this.path('sa.key'), privateKey.export({ type: 'pkcs1', format: 'pem' }));
  }

  /** Writes a kubeconfig for the holder of a certificate, or of a token, and gives its path. */
  kubeconfig(path: string, server: string, holder: { certificate: string } | { token: string }): string {
    const encoded = (file: string): string => readFileSync(this.path(file), 'base64');
    const user =
      'token' in holder
        ? holder
        : {
            'client-certificate-data': encoded(`${holder.certificate}.crt`),
            'client-key-data': encoded(`${holder.certificate}.key`),
          };
    const name = 'hsm-secrets-dev';
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      contexts: [{ name, context: { cluster: name, user: name } }],
      clusters: [{ name, cluster: { server, 'certificate-authority-data': encoded('ca.crt') } }],
      users: [{ name, user }],
    };
    writeFileSync(path, JSON.stringify(config, undefined, 2), { mode: 0o600 });
    return path;
  }

  /** Writes what a kubelet mounts for a ServiceAccount, and gives the environment that points a process at it. */
  account(folder: string, server: string, token: string): Record<string, string> {
    mkdirSync(folder, { recursive: true });
    copyFileSync(this.path('ca.crt'), join(folder, 'ca.crt'));
    writeFileSync(join(folder, 'token'), token, { mode: 0o600 });
    const { hostname, port } = new URL(server);
    return { HSM_SECRETS_ACCOUNT_DIR: folder, KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
  }

  async pair(name: string, subject: string, issuer?: Pair, hosts?: string[]): Promise<Pair> {
    const [cert, key] = [this.path(`${name}.crt`), this.path(`${name}.key`)];
    if (!existsSync(cert)) {
      const made = await certify({ subject, issuer, hosts });
      writeFileSync(key, made.key);
      writeFileSync(cert, made.cert);
    }
    return { cert: readFileSync(cert, 'utf8'), key: readFileSync(key, 'utf8') };
  }
}
