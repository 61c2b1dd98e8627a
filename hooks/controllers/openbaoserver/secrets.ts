// The Secrets that outlive an OpenBaoServer. They are not children: a hook can be replayed, and would replace them.
import { Fault } from '../../../api/fault.ts';
import { Secret } from '../../../api/kube/object.ts';
import { OPENBAO_SERVERS, SECRETS } from '../../../api/kube/resource.ts';
import { keyOf } from '../../../api/names.ts';
import type { SecretData } from '../../../api/secret.ts';
import { compareAndSet, isOvertaken, type SecretEdit } from '../../../platform/kube/compare-and-set.ts';
import { taken } from '../../runtime/named-children.ts';
import { isMarked, metadataOf } from './marks.ts';
import type { Round } from './round.ts';

export const base64Of = (text: string): string => Buffer.from(text).toString('base64');
export const textOf = ({ data }: Pick<Secret, 'data'>, key: string): string =>
  Buffer.from(data[key] ?? '', 'base64').toString();

/** Someone else wrote first, so the round starts again. */
const overtaken = (name: string): Fault => new Fault('Superseded', `Secret ${name} has just changed`);

export const cachedSecret = ({ secrets, server }: Round, name: string): Secret | undefined =>
  secrets.get(keyOf({ namespace: server.metadata.namespace, name }));

export const liveSecret = ({ kube, server }: Round, name: string): Promise<Secret | undefined> =>
  kube.get(SECRETS, { namespace: server.metadata.namespace, name }, Secret);

export function ownSecret({ server }: Round, secret: Secret | undefined): Secret | undefined {
  if (secret && !isMarked(secret, server)) throw taken('Secret', secret, OPENBAO_SERVERS);
  return secret;
}

export async function createSecret({ kube, server }: Round, name: string, data: SecretData): Promise<void> {
  const manifest = { apiVersion: 'v1', kind: 'Secret', metadata: metadataOf(server, name), data };
  if (!(await kube.create(SECRETS, manifest))) throw overtaken(name);
}

/** Sets keys, or removes them with null, if the Secret is still as it was read. */
export async function changeSecret({ kube, server }: Round, { metadata }: Secret, data: SecretEdit): Promise<void> {
  const { labels } = metadataOf(server, metadata.name);
  await compareAndSet(kube, { metadata }, data, { labels }).catch((error: unknown) => {
    throw isOvertaken(error) ? overtaken(metadata.name) : error;
  });
}
