import { closeSync } from 'node:fs';
import {
  ExplainedError,
  foldersIn,
  hasLabel,
  hasSerial,
  isOpenSc,
  isSoftHsm,
  libraryOf,
  mayBePicoHsm,
  Module,
  type ModuleSource,
  openScInstances,
  type Pins,
  REAL_WORLD,
  requireReadableTokens,
  type Slot,
  slotsByKey,
  Token,
  tokenDirOf,
  usbSerialIn,
  WorkerChannel,
} from '../../agent/entry/token.ts';
import { Fault } from '../../api/fault.ts';
import { DEFAULT_HISTORY } from '../../api/wire/agent-settings.ts';
import { checkLibccid } from '../doctor/libccid.ts';
import type { Globals } from '../plugin.ts';
import { lockModule } from './direct-lock.ts';
import { requireNativeModules } from './native.ts';
import { refusalLedger } from './refusals.ts';

export const NODE = 'direct';

interface ModuleSlot {
  module: Module;
  key: string;
  slot: Slot;
}

/** A token's slot, which no other command on this machine can use until its receiver closes it. */
export interface ChosenSlot extends ModuleSlot {
  close: () => Promise<void>;
}

async function modulesOf(library: string, name: string | undefined, lock?: number): Promise<Module[]> {
  const sources: ModuleSource[] = isOpenSc(library)
    ? (await openScInstances(library, undefined)).map(({ source }) => source)
    : [{ library }];
  // A card that is named by its USB serial number is found without a word to the others.
  const named = sources.filter(({ readers }) => name && readers?.some((reader) => usbSerialIn(reader) === name));
  return (named.length > 0 ? named : sources).map(
    (source) => new Module(library, () => new WorkerChannel({ ...source, lock })),
  );
}

const slotsOf = async (module: Module): Promise<ModuleSlot[]> =>
  [...slotsByKey(await module.exclusively(() => module.call('slots')))].map(([key, slot]) => ({ module, key, slot }));

export async function countTokens(library: string): Promise<number> {
  await requireNativeModules();
  const modules = await modulesOf(libraryOf(library), undefined);
  try {
    return (await Promise.all(modules.map(slotsOf))).flat().length;
  } finally {
    await Promise.all(modules.map((module) => module.close()));
  }
}

function theOne(slots: ModuleSlot[], name: string | undefined, what: string, library: string): ModuleSlot {
  const named = slots.filter(
    ({ slot }, at) => name === undefined || hasSerial(slot, name) || hasLabel(slot, name) || name === `#${at + 1}`,
  );
  const [only, another] = named;
  if (only && !another) return only;
  const listed = slots.map(({ slot: { serial, label } }, at) => `#${at + 1} ${serial} "${label}"`).join(', ');
  if (slots.length === 0) {
    const folder = isSoftHsm(library) ? tokenDirOf(library) : undefined;
    const fix = folder ? `its token folder is ${folder}, so check SOFTHSM2_CONF` : 'plug one in';
    throw new Fault('NoToken', `the module lists no ${what}; ${fix}`);
  }
  throw new Fault(only ? 'InvalidInput' : 'NoToken', `choose one ${what} with --token: ${listed}`);
}

/** The one token that is meant, of those that `fit`. A PIN is never offered on a guess. */
export async function chooseSlot(
  library: string,
  name: string | undefined,
  what: string,
  fits: (slot: Slot) => boolean,
): Promise<ChosenSlot> {
  let lock: number | undefined;
  let modules: Module[] = [];
  async function close(): Promise<void> {
    await Promise.all(modules.map((module) => module.close()));
    if (lock !== undefined) closeSync(lock);
    lock = undefined;
  }
  try {
    lock = await lockModule(libraryOf(library));
    modules = await modulesOf(libraryOf(library), name, lock);
    const slots = (await Promise.all(modules.map(slotsOf))).flat().filter(({ slot }) => fits(slot));
    // "Plug one in" is no help with a token that this machine's pcscd ignores, or whose files are another user's.
    if (slots.length === 0 && isOpenSc(library)) await checkLibccid();
    if (slots.length === 0 && isSoftHsm(library)) requireReadableTokens(library);
    const chosen = theOne(slots, name, what, library);
    await Promise.all(modules.filter((module) => module !== chosen.module).map((module) => module.close()));
    return { ...chosen, close };
  } catch (error) {
    await close();
    throw error instanceof ExplainedError ? new Fault('ModuleFailed', error.message) : error;
  }
}

export interface DirectToken {
  token: Token;
  close: () => Promise<void>;
}

/** A blank Pico HSM calls itself initialised. */
const isInitialised = (slot: Slot): boolean => slot.initialised && (slot.pinSet || !mayBePicoHsm(slot));

export async function findToken(
  library: string,
  name: string | undefined,
  pins: () => Pins,
  { records, keyLabel }: Pick<Globals, 'records' | 'keyLabel'> = {},
): Promise<DirectToken> {
  const { module, key, slot, close } = await chooseSlot(library, name, 'initialised token', isInitialised);
  const context = {
    node: NODE,
    ledger: refusalLedger(),
    pins,
    capacity: {},
    history: DEFAULT_HISTORY[records ? 'node' : 'token'],
    keyLabel,
    folders: records ? foldersIn(records) : undefined,
    world: REAL_WORLD,
  };
  const token = new Token(module, { key, slot, devicePath: key }, { ...context, onChange: () => undefined });
  return { token, close };
}
