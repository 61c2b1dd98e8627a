import { scryptSync } from 'node:crypto';
import pLimit from 'p-limit';
import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import type { Slot } from '../pkcs11/types.ts';

/** A pending attempt from another node is taken to be under way for this long. */
const PENDING_MS = 120_000;

const Attempt = z.object({
  /** A digest of the PIN. */
  pin: z.string(),
  /** The node and slot. Before login, nothing else tells two tokens with one serial number apart. */
  place: z.string(),
  outcome: z.enum(['pending', 'refused', 'unexplained']),
  /** It was refused for its age. */
  expired: z.boolean().optional(),
  /** The token had accepted this PIN before. */
  proven: z.boolean(),
  at: z.number(),
});
export type Attempt = z.infer<typeof Attempt>;

/** What is known of logins to the tokens with one serial number: every attempt that did not end in success. */
export const Logins = z.object({
  accepted: z.string().optional(),
  /** The newest PIN that was set, and the ids of the tokens that have it. Several nodes may share one of them. */
  rotated: z.object({ pin: z.string(), tokens: z.array(z.string()) }).optional(),
  attempts: z.array(Attempt).default([]),
});
export type Logins = z.infer<typeof Logins>;

export interface Ledger {
  /** The tokens that it knows of, if it can list them. */
  keys?(): string[];
  /** As last seen. */
  peek(key: string): Logins;
  /** Atomic: `change` is given the newest state, and may be called again. */
  update(key: string, change: (logins: Logins) => Promise<Logins>): Promise<void>;
}

const digests = new LRUCache<string, string>({ max: 256 });

/** What the ledger knows a PIN by. It is slow to make on purpose, since a refused PIN may be another token's. */
export function digestOf(pin: string, key: string): string {
  const digest = digests.get(`${key} ${pin}`) ?? scryptSync(pin, key, 16).toString('base64url');
  digests.set(`${key} ${pin}`, digest);
  return digest;
}

export interface Occasion {
  pin: string;
  place: string;
  tries: Slot['tries'];
  countsTries: boolean;
  now: number;
}

export const isUnderWay = ({ outcome, place, at }: Attempt, occasion: Occasion): boolean =>
  outcome === 'pending' && place !== occasion.place && Math.abs(occasion.now - at) <= PENDING_MS;

/** Whether an earlier attempt with this PIN is known not to have cost this token a try. */
function wasFree(attempt: Attempt, occasion: Occasion): boolean {
  const { place, tries, countsTries } = occasion;
  if (tries !== 'clean' || isUnderWay(attempt, occasion)) return false;
  if (attempt.outcome === 'pending') return countsTries || attempt.proven;
  if (attempt.outcome === 'unexplained' && attempt.proven) return true;
  // A token that counts wrong PINs, and shows none, is not the one that failed in another place.
  return attempt.place !== place && countsTries;
}

/** The earlier attempt that forbids this one. Invariant: no PIN costs a token more than one try. */
export const blockerOf = ({ attempts }: Logins, occasion: Occasion): Attempt | undefined =>
  attempts.find((attempt) => attempt.pin === occasion.pin && !wasFree(attempt, occasion));

/** The token shows a wrong try that nothing in this place explains, and it has never accepted this PIN. */
export const mayHaveFailedElsewhere = ({ accepted, attempts }: Logins, { pin, place, tries }: Occasion): boolean =>
  tries === 'low' && accepted !== pin && attempts.every((attempt) => attempt.place !== place);

export function attemptOf({ accepted, attempts }: Logins, { pin, place, countsTries, now }: Occasion): Attempt {
  // Where the flags prove nothing, a PIN that once worked gets the benefit of the doubt once.
  const doubted = !countsTries && attempts.some((attempt) => attempt.pin === pin);
  return { pin, place, outcome: 'pending', proven: accepted === pin && !doubted, at: now };
}

export function withAttempt(logins: Logins, attempt: Attempt): Logins {
  const others = logins.attempts.filter(({ pin, place }) => pin !== attempt.pin || place !== attempt.place);
  return { ...logins, attempts: [...others, attempt].slice(-32) };
}

export interface Success {
  pin: string;
  place: string;
  /** The token's id, once it has been read. */
  token: string;
}

export const hasRotated = ({ rotated }: Logins, pin: string, token: string): boolean =>
  rotated?.pin === pin && rotated.tokens.includes(token);

/** A right PIN resets the token's counter, so what failed in this place is forgotten. */
export function withSuccess({ attempts, rotated }: Logins, { pin, place, token }: Success): Logins {
  const tokens = rotated?.tokens.filter((id) => id !== token || rotated.pin === pin) ?? [];
  return {
    accepted: pin,
    ...(rotated && { rotated: { pin: rotated.pin, tokens } }),
    attempts: attempts.filter((attempt) => attempt.place !== place),
  };
}

/** Whatever failed with a PIN before it became the token's says nothing any more. */
export function withRotation({ attempts, rotated }: Logins, success: Success): Logins {
  const { pin, token } = success;
  const tokens = [...(rotated?.pin === pin ? rotated.tokens : []), token].slice(-64);
  return withSuccess({ rotated: { pin, tokens }, attempts: attempts.filter((other) => other.pin !== pin) }, success);
}

/** A ledger that ends with its process, for direct mode. `initial` gives what it has not been told. */
export function memoryLedger(initial = (_key: string): Logins => ({ attempts: [] })): Ledger {
  const entries = new Map<string, Logins>();
  const peek = (key: string): Logins => entries.get(key) ?? initial(key);
  const queue = pLimit(1);
  return {
    keys: () => [...entries.keys()],
    peek,
    update: (key, change) => queue(async () => void entries.set(key, await change(peek(key)))),
  };
}
