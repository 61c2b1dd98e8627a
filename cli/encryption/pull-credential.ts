// A static Pod can use no pull Secret, and from Kubernetes 1.35 no image that was pulled with one (KEP-2535).
// So the kubelet itself needs the credential. Every Pod of the node can use that, so it is cut down to one repository.
import picomatch from 'picomatch';
import * as z from 'zod';
import { parseJson } from '../../api/fault.ts';
import { SECRETS } from '../../api/kube/resource.ts';
import { keyOf, type ObjectName } from '../../api/names.ts';
import type { Kube } from '../../platform/kube/client.ts';

const Auths = z.record(z.string(), z.looseObject({}));
type Auths = z.infer<typeof Auths>;
const DockerConfig = z.object({ auths: Auths.default({}) });
const PullSecret = z.object({ data: z.record(z.string(), z.string()).default({}) });

/** An image's name in full, without its tag or digest: `a/b:1` is `docker.io/a/b`. */
export function repositoryOf(image: string): string {
  const name = image.replace(/@.*/, '').replace(/:[^/]*$/, '');
  const hasRegistry = /^(?:localhost|[^/]*[.:][^/]*)\//.test(name);
  const full = hasRegistry ? name.replace(/^index\.docker\.io\//, 'docker.io/') : `docker.io/${name}`;
  return full.replace(/^docker\.io\/(?=[^/]+$)/, '$&library/');
}

function partsOf(location: string): { labels: string[]; port: string; path: string } {
  const [, host = '', port = '', path = ''] = /^([^/]*?)(:\d+)?(\/.*)?$/.exec(location) ?? [];
  return { labels: host.split('.'), port, path };
}

function covers(location: string, repository: string): boolean {
  const [glob, target] = [partsOf(location), partsOf(repository)];
  return (
    glob.port === target.port &&
    target.path.startsWith(glob.path) &&
    glob.labels.length === target.labels.length &&
    glob.labels.every((label, at) => label !== '' && picomatch.isMatch(target.labels[at] ?? '', label))
  );
}

/** The entry that a kubelet would try first for this repository. */
export function credentialFor(repository: string, configs: Auths[]): object | undefined {
  const entries = configs
    .flatMap((auths) => Object.entries(auths))
    .map(([key, credential]) => {
      const location = key
        .replace(/^https?:\/\//, '')
        .replace(/^([^/]*)\/v[12]\//, '$1/')
        .replace(/^([^/]*)\/$/, '$1');
      return { location, credential };
    })
    .toSorted((a, b) => Number(a.location < b.location) - Number(a.location > b.location));
  const found =
    entries.find(({ location }) => covers(location, repository)) ??
    entries.find(({ location }) => location === 'index.docker.io' && repository.startsWith('docker.io/'));
  return found?.credential;
}

async function fetchAuths(kube: Kube, name: ObjectName): Promise<Auths> {
  const { data = {} } = (await kube.get(SECRETS, name, PullSecret)) ?? {};
  const [current, legacy] = ['.dockerconfigjson', '.dockercfg'].map((key) =>
    Buffer.from(data[key] ?? '', 'base64').toString(),
  );
  const what = `pull Secret ${keyOf(name)}`;
  if (current) return parseJson(DockerConfig, current, what).auths;
  return legacy ? parseJson(Auths, legacy, what) : {};
}

/** A kubelet's config.json for this image alone. Nothing, if none of these Secrets is for its registry. */
export async function fetchPullCredential(
  kube: Kube,
  secrets: ObjectName[],
  image: string,
): Promise<object | undefined> {
  const repository = repositoryOf(image);
  const credential = credentialFor(repository, await Promise.all(secrets.map((name) => fetchAuths(kube, name))));
  return credential && { auths: { [repository]: credential } };
}
