import { Fault, isFault, parse } from '../../../api/fault.ts';
import { Secret } from '../../../api/kube/object.ts';
import { SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION, keyOf } from '../../../api/names.ts';
import type { SecretRecord } from '../../../api/record.ts';
import { Path } from '../../../api/secret.ts';
import { writersOf } from '../../delivery/ownership.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { deviceRefOf } from '../../providers/hsm/access.ts';
import type { PathRequest } from '../../providers/hsm/source.ts';
import { type PushInputs, pushPath, pushRefusal, syncPush, type TokenWrite } from './sync.ts';

/** The outcome of `work`, unless the pool is busy: that is nothing to report, and the hook has the Secret come back. */
async function outcomeOf<T>(work: () => Promise<T>): Promise<T | Fault> {
  try {
    return await work();
  } catch (error) {
    if (isFault(error, 'RateLimited')) throw error;
    return Fault.from(error);
  }
}

function requestFor(secret: Secret): PathRequest {
  const { namespace, annotations } = secret.metadata;
  return {
    namespace,
    path: parse(Path, pushPath(secret), `the annotation ${ANNOTATION.push}`),
    deviceRef: deviceRefOf(annotations[ANNOTATION.pushDevice], `the annotation ${ANNOTATION.pushDevice}`),
  };
}

export function pushController({ hsm, written }: Dependencies): Controller<Secret, PushInputs, TokenWrite> {
  async function fetchStored(secret: Secret): Promise<SecretRecord | undefined> {
    const refusal = pushRefusal(
      secret,
      writersOf(secret).find((writer) => written.exists(writer)),
    );
    if (refusal) throw refusal;
    const request = requestFor(secret);
    // Without the right to write, even "it is the same" would tell something of a value.
    hsm.requireWrite(request);
    const { result } = await hsm.withLimiter(request, (acquire) => hsm.fetch({ ...request, acquire }, 'fresh'));
    if (!(result instanceof Fault)) return result.record;
    if (result.reason !== 'PathNotFound') throw result;
    return undefined;
  }

  async function store(secret: Secret, { change, ifVersion }: TokenWrite): Promise<number> {
    const request = requestFor(secret);
    const by = `Secret ${keyOf(secret.metadata)}`;
    return (await hsm.withLimiter(request, (acquire) => hsm.write({ ...request, acquire }, change, ifVersion, by)))
      .version;
  }

  return {
    name: 'push',
    resource: SECRETS,
    schema: Secret,
    fetch: async (secret) => ({ secret, stored: await outcomeOf(() => fetchStored(secret)) }),
    decide: syncPush,
    write: async (write, inputs) => ({ ...inputs, written: await outcomeOf(() => store(inputs.secret, write)) }),
  };
}
