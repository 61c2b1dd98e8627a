import { randomBytes } from 'node:crypto';
import { pause } from '../platform/schedule.ts';

/** Time and chance, handed in so that a simulation can replay them. */
export interface World {
  /** The wall clock, in milliseconds. It may be wrong, or jump. */
  now(): number;
  /** Milliseconds on a clock that never jumps, and means nothing outside this process. Ages are measured on it. */
  elapsed(): number;
  /** 11 random characters. People type a token's id, so the first is no dash. */
  newId(): string;
  /** The short wait that slower members get once a majority has answered. */
  grace(): Promise<void>;
}

export const REAL_WORLD: World = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  newId: () => randomBytes(8).toString('base64url').replace(/^-/, '_'),
  grace: () => pause(250),
};
