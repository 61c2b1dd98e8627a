// The part of PC/SC that is used, on pcsc-lite's client library. It is the library that OpenSC loads too.
import { promisify } from 'node:util';
import koffi, { type KoffiFunc } from 'koffi';
import { attempt, Fault } from '../../api/fault.ts';

const SUCCESS = 0;
const SCOPE_SYSTEM = 2;
const SHARE_SHARED = 2;
const PROTOCOL_ANY = 3;
const LEAVE_CARD = 0;
const STATE_PRESENT = 0x20;
/** pcsc-lite has at most 16 readers, with names of 128 bytes. */
const NAMES_BYTES = 4096;
const LARGEST_RESPONSE = 65_538;

/** A number that the library writes. */
type Out = [number];
interface ReaderState {
  name: string;
  event?: number;
}

interface Library {
  establish: KoffiFunc<(scope: number, none: null, neither: null, context: Out) => number>;
  release: KoffiFunc<(context: number) => number>;
  list: KoffiFunc<(context: number, groups: null, names: Buffer, length: Out) => number>;
  state: KoffiFunc<(context: number, timeout: number, state: ReaderState, count: 1) => number>;
  connect: (context: number, reader: string, share: number, protocols: number, card: Out, protocol: Out) => number;
  disconnect: (card: number, disposition: number) => number;
  begin: (card: number) => number;
  end: (card: number, disposition: number) => number;
  status: (card: number, name: null, nameLength: Out, state: Out, protocol: Out, atr: null, atrLength: Out) => number;
  transmit: (card: number, header: number[], sent: Buffer, bytes: number, none: null, into: Buffer, got: Out) => number;
}

function load(): Library {
  const library = koffi.load('libpcsclite.so.1');
  const out = koffi.inout('ulong *');
  const state = koffi.struct({
    name: 'const char *',
    userData: 'void *',
    current: 'ulong',
    event: 'ulong',
    atrLength: 'ulong',
    atr: koffi.array('uint8', 33),
  });
  const bind = (name: string, ...types: Parameters<typeof koffi.inout>[0][]): ReturnType<typeof library.func> =>
    library.func(name, 'long', types);
  return {
    establish: bind('SCardEstablishContext', 'ulong', 'void *', 'void *', out),
    release: bind('SCardReleaseContext', 'long'),
    list: bind('SCardListReaders', 'long', 'void *', 'void *', out),
    state: bind('SCardGetStatusChange', 'long', 'ulong', koffi.inout(koffi.pointer(state)), 'ulong'),
    connect: bind('SCardConnect', 'long', 'const char *', 'ulong', 'ulong', out, out),
    disconnect: bind('SCardDisconnect', 'long', 'ulong'),
    begin: bind('SCardBeginTransaction', 'long'),
    end: bind('SCardEndTransaction', 'long', 'ulong'),
    status: bind('SCardStatus', 'long', 'void *', out, out, out, 'void *', out),
    transmit: bind('SCardTransmit', 'long', 'const ulong *', 'void *', 'ulong', 'void *', 'void *', out),
  };
}

let loaded: Library | Fault | undefined;
/** Nothing, where pcsc-lite is not installed. OpenSC then finds no reader either. */
const pcsc = (): Library | undefined => ((loaded ??= attempt(load)) instanceof Fault ? undefined : loaded);

export interface Reader {
  name: string;
  hasCard: boolean;
}

/** The readers that pcscd has, or none while it is not running. No card is sent anything. */
export async function listReaders(): Promise<Reader[]> {
  const library = pcsc();
  const context: Out = [0];
  if (!library || (await promisify(library.establish.async)(SCOPE_SYSTEM, null, null, context)) !== SUCCESS) return [];
  try {
    const names = Buffer.alloc(NAMES_BYTES);
    await promisify(library.list.async)(context[0], null, names, [names.length]);
    const readers: Reader[] = [];
    for (const name of names.toString().split('\0').filter(Boolean)) {
      const state: ReaderState = { name };
      await promisify(library.state.async)(context[0], 0, state, 1);
      readers.push({ name, hasCard: Boolean((state.event ?? 0) & STATE_PRESENT) });
    }
    return readers;
  } finally {
    await promisify(library.release.async)(context[0]);
  }
}

/** A shared connection to the card in one reader. Making and ending it neither resets the card nor sends it anything. */
export interface CardConnection {
  /** False once the card has been removed or reset, or pcscd has ended. It sends the card nothing. */
  isLive(): boolean;
  /** The card's response with its status word, or nothing if the exchange failed. */
  transmit(command: Buffer): Buffer | undefined;
  /** Runs `work` while no other program can reach the card, or gives nothing if the card is gone. */
  exclusively<T>(work: () => T): T | undefined;
  close(): void;
}

export function connectCard(reader: string): CardConnection | undefined {
  const library = pcsc();
  const [context, card, protocol]: [Out, Out, Out] = [[0], [0], [0]];
  if (library?.establish(SCOPE_SYSTEM, null, null, context) !== SUCCESS) return undefined;
  if (library.connect(context[0], reader, SHARE_SHARED, PROTOCOL_ANY, card, protocol) !== SUCCESS) {
    library.release(context[0]);
    return undefined;
  }
  const header = [protocol[0], 2 * koffi.sizeof('ulong')];
  const response = Buffer.alloc(LARGEST_RESPONSE);
  return {
    isLive: () => library.status(card[0], null, [0], [0], [0], null, [0]) === SUCCESS,
    transmit(command) {
      const length: Out = [response.length];
      const result = library.transmit(card[0], header, command, command.length, null, response, length);
      return result === SUCCESS && length[0] >= 2 ? Buffer.from(response.subarray(0, length[0])) : undefined;
    },
    exclusively(work) {
      if (library.begin(card[0]) !== SUCCESS) return undefined;
      try {
        return work();
      } finally {
        library.end(card[0], LEAVE_CARD);
      }
    },
    close() {
      library.disconnect(card[0], LEAVE_CARD);
      library.release(context[0]);
    },
  };
}
