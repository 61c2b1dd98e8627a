import { Fault } from '../../api/fault.ts';
import { Kube } from '../../platform/kube/client.ts';
import { isForPeople, print } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { checksOf } from './checks.ts';
import { directChecksOf } from './direct-checks.ts';

/** Runs the checks in order. The first failure ends it, since it usually explains the rest. */
export async function doctor(globals: Globals): Promise<void> {
  const results: { check: string; ok: boolean; message: string }[] = [];
  let failure: Fault | undefined;
  const checks = globals.module ? directChecksOf(globals.module) : checksOf(new Kube(globals), globals);
  for (const [check, run] of Object.entries(checks)) {
    const outcome = await run().catch((error: unknown) => Fault.from(error));
    failure = outcome instanceof Fault ? outcome : undefined;
    const message = outcome instanceof Fault ? outcome.message : outcome;
    results.push({ check, ok: !failure, message });
    if (isForPeople(globals)) await print(globals, {}, failure ? `FAIL  ${check}` : `ok    ${check}: ${message}`);
    if (failure) break;
  }
  await print(globals, { checks: results }, '');
  if (failure) throw failure;
}
