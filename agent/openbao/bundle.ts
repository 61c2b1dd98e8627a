import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import { keyOf, type ObjectName } from '../../api/names.ts';
import { AppRoleLogin } from '../../api/wire/openbao.ts';
import { type Openers, openFor, parseContent, seal } from '../../platform/envelope.ts';

/**
 * What an OpenBaoServer's envelope holds. The CA is inside it, so whoever can edit the Secret around it still cannot
 * choose which server is given the shares.
 */
export const Bundle = z.object({
  format: z.literal(1, 'they were written by a newer release'),
  ca: z.object({ cert: z.string(), key: z.string() }),
  /** Chosen before initialisation, so that no later step has anything new to store. */
  operator: AppRoleLogin,
  init: z.object({ shares: z.array(z.string()), threshold: z.int(), rootToken: z.string() }).optional(),
});
export type Bundle = z.infer<typeof Bundle>;

/** A server has at most 255 shares. */
const MAX_VALUES = 1024;

export type Initialised = Bundle & { init: NonNullable<Bundle['init']> };

export const sealBundle = async (bundle: Bundle, server: ObjectName, recipients: string[]): Promise<string> =>
  (await seal('shares', JSON.stringify(bundle), recipients, keyOf(server))).toString('base64');

const unreadable = (server: ObjectName, cause: string): Fault =>
  new Fault(
    'SharesUnreadable',
    `the shares of OpenBaoServer ${keyOf(server)} do not open: ${cause}; restore the right copy, or use the pool or key that they were sealed to`,
  );

export async function openBundle(sealed: string, server: ObjectName, openers: Openers): Promise<Bundle> {
  try {
    const content = await openFor('shares', Buffer.from(sealed, 'base64'), openers, [keyOf(server)]);
    if (!content) throw unreadable(server, 'they were sealed for another object');
    return parseContent(Bundle, content.toString(), 'the content', MAX_VALUES);
  } catch (error) {
    if (!isFault(error, 'InvalidInput')) throw error;
    throw unreadable(server, error.message);
  }
}

export function initOf({ init }: Bundle, server: ObjectName): Initialised['init'] {
  if (!init) throw unreadable(server, 'the envelope is from before initialisation');
  return init;
}
