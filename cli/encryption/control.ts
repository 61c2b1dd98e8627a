import { ask } from '../../agent/entry/node.ts';
import { Fault, isFault } from '../../api/fault.ts';
import type { LocalCall } from '../../api/wire/kms-calls.ts';
import { controlPath } from '../../api/wire/kms-node.ts';

/** Calls the KMS plugin of this node. */
export async function askPlugin<In, Out>(dir: string, call: LocalCall<In, Out>, input: In): Promise<Out> {
  try {
    return await ask(controlPath(dir), call, input);
  } catch (error) {
    if (!isFault(error, 'ServerUnreachable')) throw error;
    const fix = 'run this as root on the control-plane node, and start its KMS plugin, which needs no token to start';
    throw new Fault(error.reason, `${error.message}; ${fix}`);
  }
}
