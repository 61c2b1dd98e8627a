import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Fault } from '../api/fault.ts';
import { packagePath } from '../platform/package.ts';
import { terminated } from '../platform/schedule.ts';
import { quoted } from '../platform/shell.ts';
import { down, environmentOf, launch, stayUp } from './control.ts';
import { serialsIn } from './tokens.ts';

/** Runs a command as a user would type it, and shows both it and its output. */
function show(dir: string, command: string): Promise<string> {
  console.log(`$ ${command}`);
  const env = { ...process.env, ...environmentOf(dir), KUBECACHEDIR: join(dir, 'kubectl-cache') };
  return new Promise((resolve, reject) => {
    execFile('sh', ['-c', command], { cwd: packagePath(), env }, (error, output, errors) => {
      if (output) console.log(output.trimEnd());
      if (error) reject(new Fault('Internal', `that command failed: ${errors}`));
      else resolve(output);
    });
  });
}

async function tour(dir: string): Promise<void> {
  async function showPassword(expected: string): Promise<void> {
    const found = await show(dir, "kubectl get secret database -o jsonpath='{.data.password}' | base64 -d");
    if (found !== expected) throw new Fault('Internal', 'the Secret does not hold what was stored');
  }
  const [first, second] = [`first-${randomBytes(4).toString('hex')}`, `second-${randomBytes(4).toString('hex')}`];

  console.log('\n# Store a secret on the token.');
  await show(dir, `kubectl hsm create default/database --from-literal username=shop --from-literal password=${first}`);
  console.log('\n# Ask for it as a Secret.');
  await show(dir, 'kubectl apply -f config/samples/hsmsecret.yaml');
  await show(dir, 'kubectl wait hsmsecret/database --for=condition=Ready --timeout=60s');
  await showPassword(first);
  console.log('\n# Change it on the token, and the Secret follows.');
  await show(dir, `kubectl hsm update default/database --from-literal password=${second}`);
  await show(dir, "kubectl wait hsmsecret/database --for=jsonpath='{.status.version}'=2 --timeout=60s");
  await showPassword(second);
}

function nextSteps(dir: string): string {
  const [serial] = serialsIn(dir);
  const commands = [
    `eval "$(${quoted(join(dir, 'bin/hsm-secrets'))} dev env ${quoted(dir)})"`,
    'kubectl get hsmdevices,hsmpools,hsmsecrets -A',
    'kubectl hsm history default/database',
    'kubectl hsm rollback default/database',
    'kubectl hsm pool',
    `hsm-secrets dev unplug ${quoted(dir)} ${serial}   # the Secret keeps its data`,
    `hsm-secrets dev plug ${quoted(dir)} ${serial}`,
  ];
  return `\nIn another terminal, try:\n${commands.map((command) => `  ${command}`).join('\n')}\nThis stack and its token are deleted when it stops.`;
}

export async function demo(once: boolean): Promise<void> {
  const dir = mkdtempSync(join(tmpdir(), 'hsm-secrets-'));
  const interrupted = terminated().then(() => {
    throw new Fault('InvalidInput', 'interrupted');
  });
  interrupted.catch(() => undefined);
  // A stack that fails to start keeps its folder, for the logs.
  const supervisor = await Promise.race([launch({ dir, nodes: 1, tokens: 1, detach: false }), interrupted]);
  try {
    await tour(dir);
    if (once) return;
    console.log(nextSteps(dir));
    await stayUp(dir, supervisor);
  } finally {
    await down(dir);
    rmSync(dir, { recursive: true, force: true });
  }
}
