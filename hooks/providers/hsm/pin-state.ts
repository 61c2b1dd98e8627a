import { Fault } from '../../../api/fault.ts';
import type { PoolState } from './pool-client.ts';

/** Why the PIN Secret would not open the pool, whose tokens may all be logged in still. */
export function pinSecretFault({ view, tokens }: PoolState): Fault | undefined {
  const closed = tokens.flatMap(({ state: { fault } }) =>
    fault?.reason === 'PinMismatch' || fault?.reason === 'PinMissing' ? fault : [],
  );
  const [fault] = [...view.members.flatMap(({ state }) => state.pinFault ?? []), ...closed];
  return fault && Fault.of(fault);
}

/** The serial numbers of the tokens that may need the old PIN. Nothing, unless an agent reports that there is one. */
export function oldPinHolders({ view, tokens, oldPin }: PoolState): string[] | undefined {
  if (!oldPin) return undefined;
  const unchanged = view.members.filter(
    ({ state }) => state.pin !== 'Accepted' || state.pinVersion !== oldPin.pinVersion,
  );
  // A token that is joining counts, and so does each node's session with a network HSM.
  const rotating = tokens.filter(({ state }) => state.pin === 'Rotating' && !state.duplicateOf);
  const away = view.missing.filter(({ id }) => oldPin.holders.includes(id));
  const serials = [...[...unchanged, ...rotating].map(({ state }) => state), ...away].map(({ serial }) => serial);
  return [...new Set(serials)].toSorted();
}
