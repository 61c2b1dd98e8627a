import { Fault, isFault, parse } from '../../../api/fault.ts';
import { Secret } from '../../../api/kube/object.ts';
import { SECRETS } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { Path } from '../../../api/secret.ts';
import { writersOf } from '../../delivery/written.ts';
import type { Dependencies } from '../../dependencies.ts';
import type { Controller } from '../../runtime/controller.ts';
import { deviceRefOf } from '../../providers/hsm/access.ts';
import type { Wanted } from '../../providers/hsm/hsm.ts';
import { pushChange, type PushInputs, pushPath, pushRefusal, syncPush } from './sync.ts';

export function pushController({ hsm, informers }: Dependencies): Controller<Secret, PushInputs> {
  /** A writer is `Kind/namespace/name`. */
  function exists(writer: string): boolean {
    const [kind = '', ...key] = writer.split('/');
    return informers.ofKind(kind)?.has(key.join('/')) ?? false;
  }

  async function push(secret: Secret): Promise<number> {
    const refusal = pushRefusal(secret, writersOf(secret).find(exists));
    if (refusal) throw refusal;
    const { namespace, annotations } = secret.metadata;
    const path = parse(Path, pushPath(secret), `the annotation ${ANNOTATION.push}`);
    const wanted = {
      namespace,
      path,
      deviceRef: deviceRefOf(annotations[ANNOTATION.pushDevice], `the annotation ${ANNOTATION.pushDevice}`),
    };
    // Without the right to write, even "it is the same" would tell something of a value.
    hsm.requireWrite(wanted);
    return hsm.inTurn(wanted.deviceRef, (turn) => store(secret, { ...wanted, turn }));
  }

  async function store(secret: Secret, wanted: Wanted): Promise<number> {
    const { result } = await hsm.fetch(wanted, 'fresh');
    if (result instanceof Fault && !isFault(result, 'PathNotFound')) throw result;
    const held = result instanceof Fault ? undefined : result.record;
    const change = pushChange(secret, held);
    if (change instanceof Fault) throw change;
    return change
      ? (await hsm.write(wanted, change, held ? held.head.version || undefined : 0)).version
      : (held?.head.version ?? 0);
  }

  return {
    name: 'push',
    resource: SECRETS,
    schema: Secret,
    decide: syncPush,
    async fetch(secret) {
      const outcome = await push(secret).catch((error: unknown) => Fault.from(error));
      // A busy pool is no news of this Secret. The shell has it come back.
      if (isFault(outcome, 'RateLimited')) throw outcome;
      return { secret, outcome };
    },
  };
}
