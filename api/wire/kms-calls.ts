import * as z from 'zod';
import { FaultData } from '../fault.ts';
import { KeyId } from './kms-node.ts';

/** A call between two processes of one node, on a Unix socket that only their user can open. */
export interface LocalCall<In, Out> {
  route: string;
  input: z.ZodType<In>;
  output: z.ZodType<Out>;
}

const Nothing = z.object({});

/** The plugin asks the agent, which has the tokens. */
export const OPEN_KEY = {
  route: '/v1/open-key',
  input: z.object({ id: KeyId, file: z.base64() }),
  output: z.object({ key: z.base64() }),
};

/** A person asks the plugin, which passes it on while an agent has the tokens. */
export const RETRY_PIN = {
  route: '/v1/retry-pin',
  input: z.object({ serial: z.string(), lastTry: z.boolean() }),
  output: Nothing,
};

/** Which tokens the plugin could open alone. A release that says neither reads only format 1. */
export const PluginAbilities = z.object({
  recordFormat: z.int().optional(),
  /** It sees the node's folder of records. */
  hasRecords: z.boolean().optional(),
});

export const PluginState = PluginAbilities.extend({
  serving: z.array(KeyId),
  waiting: z.array(FaultData.extend({ path: z.string() })),
  /** Why it could not log in to a token without the agent. */
  fault: FaultData.optional(),
});
export type PluginState = z.infer<typeof PluginState>;

/** Hands the plugin keys that were opened another way, each with the digest of its file. With none, it only asks. */
export const SUPPLY_KEYS = {
  route: '/v1/supply-keys',
  input: z.object({ keys: z.array(z.object({ digest: z.string(), key: z.base64() })) }),
  output: PluginState,
};
