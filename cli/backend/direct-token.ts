import {
  hasLabel,
  libraryOf,
  Module,
  type Pins,
  REAL_WORLD,
  type Slot,
  slotsByKey,
  Token,
  WorkerChannel,
} from '../../agent/entry/token.ts';
import { Fault } from '../../api/fault.ts';
import { DEFAULT_HISTORY } from '../../api/wire/agent-settings.ts';
import { refusalLedger } from './refusals.ts';

export const NODE = 'direct';

export const moduleOf = (library: string): Module =>
  new Module(library, () => new WorkerChannel({ library: libraryOf(library) }));

export const slotsOf = async (module: Module): Promise<[key: string, slot: Slot][]> => [
  ...slotsByKey(await module.exclusively(() => module.call('slots'))),
];

/** The one token that is meant. A PIN is never offered on a guess. */
export function choose(slots: [string, Slot][], name: string | undefined, what: string): [string, Slot] {
  const named = slots.filter(
    ([, slot], at) => name === undefined || slot.serial === name || hasLabel(slot, name) || name === `#${at + 1}`,
  );
  const [only, another] = named;
  if (only && !another) return only;
  const listed = slots.map(([, { serial, label }], at) => `#${at + 1} ${serial} "${label}"`).join(', ');
  if (slots.length === 0) throw new Fault('NoToken', `the module lists no ${what}; plug one in`);
  throw new Fault(only ? 'InvalidInput' : 'NoToken', `choose one ${what} with --token: ${listed}`);
}

export async function findToken(module: Module, name: string | undefined, pins: () => Pins): Promise<Token> {
  const initialised = (await slotsOf(module)).filter(([, slot]) => slot.initialised);
  const [key, slot] = choose(initialised, name, 'initialised token');
  const context = {
    node: NODE,
    ledger: refusalLedger(),
    pins,
    capacity: {},
    history: DEFAULT_HISTORY,
    world: REAL_WORLD,
  };
  return new Token(module, { key, slot, devicePath: key }, { ...context, onChange: () => undefined });
}
