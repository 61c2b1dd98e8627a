import { spawn } from 'node:child_process';
import { openSync } from 'node:fs';
import { join } from 'node:path';
import { freeAddress } from '../../dev/ports.ts';

/** Runs another project's controller against a stack, as its administrator. It gives the function that ends it. */
export function startPeer(stack, name, command, flags) {
  const log = openSync(join(stack.dir, `${name}.log`), 'a');
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  const child = spawn(command, args, { env: stack.env, stdio: ['ignore', log, log] });
  return () => child.kill('SIGKILL');
}

/** On loopback, with no webhook, and with no cloud's credentials. */
export async function startCertManager(stack, flags) {
  await stack.kubectl(`apply --server-side -f ${process.env.CERT_MANAGER_CRDS}`);
  await stack.kubectl('wait crd --all --for=condition=Established');
  return startPeer(stack, 'cert-manager', process.env.CERT_MANAGER_BIN, {
    kubeconfig: stack.env.KUBECONFIG,
    'metrics-listen-address': await freeAddress(),
    'internal-healthz-listen-address': await freeAddress(),
    'leader-elect': false,
    'cluster-issuer-ambient-credentials': false,
    ...flags,
  });
}
