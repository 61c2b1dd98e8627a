// An OpenBaoServer's Pod as a process. It has no mounts, no network of its own and no cluster DNS, so what depends on
// those is rewritten in its arguments, environment and files. Everything else is as its spec says.
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Secret } from '../api/kube/object.ts';
import { CONFIG_MAPS, pathOf, SECRETS } from '../api/kube/resource.ts';
import type { Kube } from '../platform/kube/client.ts';
import { Claim, claimFolder, CLAIMS } from './claims.ts';
import { environmentOf, type Volume, type WholePod } from './pod-spec.ts';
import type { Launch } from './processes.ts';
import { vaultPath } from './programs.ts';

/** Raft remembers its members by host name. Here an address stands for that name, so it must last as long. */
export function lastingIp(dir: string, namespace: string, pod: string): string {
  const [a = 0, b = 0, c = 0] = createHash('sha256').update(`${dir} ${namespace} ${pod}`).digest();
  return `127.${16 + (a % 234)}.${b}.${2 + (c % 253)}`;
}

async function filesOf(kube: Kube, namespace: string, { secret, configMap }: Volume): Promise<[string, string][]> {
  const at = { namespace, name: configMap?.name ?? secret?.secretName };
  if (!at.name) return [];
  // A ConfigMap has `data` too, but as text.
  const { data } = await kube.request('GET', pathOf(configMap ? CONFIG_MAPS : SECRETS, at), Secret);
  return Object.entries(data).map(([key, value]) => [key, configMap ? value : Buffer.from(value, 'base64').toString()]);
}

/** Fills the Pod's volumes under `folder`, as they are now, and gives what starts its server. */
export async function serverLaunch(kube: Kube, dir: string, folder: string, pod: WholePod): Promise<Launch> {
  const { namespace, name } = pod.metadata;
  const { containers, volumes, subdomain } = pod.spec;
  const ip = lastingIp(dir, namespace, name);

  const folders = new Map<string, string>();
  for (const volume of volumes) {
    const claimed = volume.persistentVolumeClaim?.claimName;
    const claim = claimed && (await kube.request('GET', pathOf(CLAIMS, { namespace, name: claimed }), Claim));
    folders.set(volume.name, claim ? claimFolder(dir, claim) : join(folder, volume.name));
  }
  const mounts = new Map(
    containers[0].volumeMounts.map(({ mountPath, name: volume, subPath = '' }) => [
      mountPath,
      join(folders.get(volume) ?? folder, subPath),
    ]),
  );
  for (const at of mounts.values()) mkdirSync(at, { recursive: true });
  const localised = (text: string): string =>
    text
      .replaceAll(/(\[::\]|0\.0\.0\.0)(?=:\d)/g, ip)
      .replaceAll(new RegExp(`([\\w-]+)\\.${subdomain}\\.${namespace}\\.svc`, 'g'), (_host, member: string) =>
        lastingIp(dir, namespace, member),
      )
      .replaceAll(new RegExp([...mounts.keys()].join('|'), 'g'), (path) => mounts.get(path) ?? path);

  for (const volume of volumes) {
    const at = folders.get(volume.name) ?? folder;
    for (const [key, text] of await filesOf(kube, namespace, volume)) writeFileSync(join(at, key), localised(text));
  }
  const variables = Object.entries(environmentOf(pod, ip)).map(([key, value]) => [key, localised(value)]);
  return { command: vaultPath(), args: containers[0].args.map(localised), env: Object.fromEntries(variables) };
}
