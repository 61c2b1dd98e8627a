// A Pod can use only the pull secrets of its own namespace, so agents outside the operator's get a copy.
import picomatch from 'picomatch';
import * as z from 'zod';
import { attempt, Fault, parseJson } from '../../../api/fault.ts';
import { Secret, type Stored } from '../../../api/kube/object.ts';
import { SECRETS } from '../../../api/kube/resource.ts';
import type { Kube } from '../../../platform/kube/client.ts';
import type { NamedChild } from '../../runtime/named-children.ts';
import type { AgentInstall } from '../../runtime/install.ts';

const TYPE = 'kubernetes.io/dockerconfigjson';
const KEY = '.dockerconfigjson';
const DOCKER_HUB = /^(index\.)?docker\.io\//;
const DockerConfig = z.object({ auths: z.record(z.string(), z.unknown()) });

/** Logins by registry, as in `auths` of Docker's config.json. */
export type RegistryLogins = Record<string, unknown>;

export const PULL_SECRET: NamedChild = { resource: SECRETS, nameOf: (device) => `${device}-hsm-pull` };

export const needsPullSecret = ({ metadata }: Stored, { operator, imagePullSecrets = [] }: AgentInstall): boolean =>
  metadata.namespace !== operator.namespace && imagePullSecrets.length > 0;

/** Whether the kubelet would try the login of `registry`, such as `*.example.com/team`, for this image. */
function serves(registry: string, image: string): boolean {
  const [glob = '', ...path] = registry.replace(/^(?:https?:\/\/)?([^/]*)(?:\/v[12](?=\/))?/, '$1').split('/');
  const onHub = DOCKER_HUB.test(image) || !/^[^/]*[.:][^/]*\//.test(image);
  const [host = '', ...repository] = (onHub ? `docker.io/${image.replace(DOCKER_HUB, '')}` : image).split('/');
  // A wildcard stands for one label of the host's name, and never for its port.
  const labelsOf = (name: string): string => name.replaceAll('.', '/').replace(':', '/:');
  const hosts = onHub ? [host, 'index.docker.io'] : [host];
  return (
    glob !== '' &&
    hosts.some((each) => picomatch.isMatch(labelsOf(each), labelsOf(glob), { noglobstar: true })) &&
    repository.join('/').startsWith(path.join('/'))
  );
}

/**
 * Only the logins for the operator's own image: whoever writes the HSMDevice chooses `spec.agent.image`, and can read
 * the copy.
 */
export async function fetchRegistryLogins(kube: Pick<Kube, 'get'>, install: AgentInstall): Promise<RegistryLogins> {
  const { image, imagePullSecrets = [], operator } = install;
  const logins: RegistryLogins = {};
  for (const { name } of imagePullSecrets) {
    const secret = await kube.get(SECRETS, { namespace: operator.namespace, name }, Secret);
    // The older type, dockercfg, is the one in which OpenShift keeps an account's own token.
    if (secret?.type !== TYPE) continue;
    const config = attempt(() =>
      parseJson(DockerConfig, Buffer.from(secret.data[KEY] ?? '', 'base64').toString(), name),
    );
    if (config instanceof Fault) continue;
    for (const [registry, login] of Object.entries(config.auths))
      if (serves(registry, image)) logins[registry] ??= login;
  }
  return logins;
}

export const pullSecretOf = (auths: RegistryLogins): object => ({
  type: TYPE,
  data: { [KEY]: Buffer.from(JSON.stringify({ auths })).toString('base64') },
});
