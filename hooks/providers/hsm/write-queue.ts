import { Fault, isFault } from '../../../api/fault.ts';
import type { In, Write, Written } from '../../../api/wire/agent.ts';
import { FairQueue } from '../../../platform/jobs/fair-queue.ts';
import type { Link } from '../../../platform/pool/link.ts';
import { audit } from '../../audit.ts';

/** An agent writes in the order of arrival. With one write of each namespace there, the namespaces take turns. */
export const WRITES_AT_ONCE = { total: 8, perKey: 1 };
/** A ticket is void once another replica's write of the path has overtaken it, or the primary's term has ended. */
const ATTEMPTS = 8;

type Agent = Pick<Link, 'call'>;
export type WriteCall = 'write' | 'restoreNewest';
type OnPrimary = (work: (agent: Agent) => Promise<Written>, name: WriteCall) => Promise<Written>;

export interface Writer {
  /** Whose turn the write takes. */
  namespace: string;
  /** False once the write's caller has given up, and may have gone on to a later write. */
  isWaiting?: () => boolean | Promise<boolean>;
}

async function send(agent: Agent, name: WriteCall, input: In<WriteCall>, { isWaiting }: Writer): Promise<Written> {
  const { path } = input;
  const { ticket } = await agent.call('writeTicket', { path }).catch((error: unknown) => {
    // During an upgrade, the agent may be of a release that has no tickets.
    if (isFault(error, 'NotFound')) return { ticket: undefined };
    throw error;
  });
  // Asked only now, so that the ticket is older than whatever the caller does after giving up.
  if ((await isWaiting?.()) === false)
    throw new Fault('Conflict', `the write to "${path}" was dropped, since its caller had stopped waiting`);
  return agent.call(name, { ...input, ticket });
}

/** A write that an object asks for. The REST API logs its callers' own. */
export async function auditedWrite({ writes }: { writes: WriteQueue }, write: Write, writer: Writer): Promise<Written> {
  const line = { user: write.author?.name ?? '', action: write.change.kind, path: write.path };
  const written = await writes.write(write, writer).catch((error: unknown) => {
    audit(line, Fault.from(error));
    throw error;
  });
  audit({ ...line, version: written.version });
  return written;
}

/** Every write of the hooks to one pool. One that has failed never takes effect after a later one. */
export class WriteQueue {
  readonly #queue = new FairQueue(WRITES_AT_ONCE);
  readonly #onPrimary: OnPrimary;

  constructor(onPrimary: OnPrimary) {
    this.#onPrimary = onPrimary;
  }

  write(write: Write, writer: Writer): Promise<Written> {
    return this.#enqueue('write', write, writer);
  }

  restore(saved: In<'restoreNewest'>, writer: Writer): Promise<Written> {
    return this.#enqueue('restoreNewest', saved, writer);
  }

  #enqueue(name: WriteCall, input: In<WriteCall>, writer: Writer): Promise<Written> {
    return this.#queue.run(writer.namespace, async () => {
      for (let attempt = 1; ; attempt++) {
        try {
          return await this.#onPrimary((agent) => send(agent, name, input, writer), name);
        } catch (error) {
          // A write that ends in Superseded has reached no token.
          if (attempt === ATTEMPTS || !isFault(error, 'Superseded')) throw error;
        }
      }
    });
  }
}
