// A kubeconfig's `exec`, by the protocol client.authentication.k8s.io.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import * as z from 'zod';
import { codeOf, Fault, parseJson } from '../../api/fault.ts';
import type { Cluster, Exec } from './kubeconfig.ts';

const Credential = z.object({
  token: z.string().optional(),
  clientCertificateData: z.string().optional(),
  clientKeyData: z.string().optional(),
  expirationTimestamp: z.string().nullish(),
});
export type Credential = z.infer<typeof Credential>;

function clusterInfoOf({ extensions, 'certificate-authority': file, ...cluster }: Cluster): object {
  return {
    ...cluster,
    ...(file && { 'certificate-authority-data': readFileSync(file, 'base64') }),
    config: extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
}

async function run(exec: Exec, cluster: Cluster, env: NodeJS.ProcessEnv): Promise<Credential> {
  const { apiVersion, command, interactiveMode } = exec;
  const failed = (cause: string): Fault => new Fault('Unauthenticated', `the credential plugin ${command} ${cause}`);
  // A pipe may hold a secret's value, which is not the plugin's to read.
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive) throw failed('needs a terminal on standard input');
  const spec = { ...(exec.provideClusterInfo && { cluster: clusterInfoOf(cluster) }), interactive };
  const { default: spawn } = await import('cross-spawn');
  const child = spawn(command, exec.args ?? [], {
    env: {
      ...env,
      ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const [output, [code]] = await Promise.all([child.stdout ? text(child.stdout) : '', once(child, 'close')]).catch(
    (error: unknown) => {
      throw failed(`does not start (${codeOf(error)})${exec.installHint ? `\n${exec.installHint}` : ''}`);
    },
  );
  if (code !== 0) throw failed(`failed with exit code ${code}; sign in again`);
  const { status } = parseJson(z.object({ status: Credential }), output, `the output of ${command}`);
  if (!status.token && !status.clientCertificateData) throw failed('gave neither a token nor a certificate');
  return status;
}

/** Runs the plugin when a credential is first needed, and again once that has expired. */
export function credentialsFrom(exec: Exec, cluster: Cluster, env: NodeJS.ProcessEnv): () => Promise<Credential> {
  let current: Promise<Credential> | undefined;
  let expiresAt = Infinity;
  return () => {
    if (current && Date.now() < expiresAt) return current;
    expiresAt = Infinity;
    current = run(exec, cluster, env);
    current.then(
      ({ expirationTimestamp }) => (expiresAt = Date.parse(expirationTimestamp ?? '') || Infinity),
      () => (current = undefined),
    );
    return current;
  };
}
