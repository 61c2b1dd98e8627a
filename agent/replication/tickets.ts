import type { World } from '../world.ts';

/** A ticket is left unused only if its caller has gone, so the oldest can be dropped. */
const MOST_TICKETS = 1024;

/**
 * Tells a write that was held up, in a socket or a frozen process, from a current one, without a clock. A caller gets a
 * ticket before it sends a write, so any write that begins after it has given up has a later ticket, or a later term.
 */
export class WriteTickets {
  readonly #world: World;
  /** Oldest first. */
  readonly #open = new Map<string, { path: string; epoch: number }>();

  constructor(world: World) {
    this.#world = world;
  }

  issue(path: string, epoch: number): string {
    const [oldest] = this.#open.keys();
    if (oldest && this.#open.size === MOST_TICKETS) this.#open.delete(oldest);
    const ticket = this.#world.newId();
    this.#open.set(ticket, { path, epoch });
    return ticket;
  }

  /** Whether a write may run now. If so, its ticket and the path's earlier ones are void. No ticket counts as the newest. */
  redeem(ticket: string | undefined, path: string, epoch: number): boolean {
    const issued = ticket === undefined ? { path, epoch } : this.#open.get(ticket);
    if (issued?.path !== path || issued.epoch !== epoch) return false;
    for (const [other, open] of this.#open) {
      if (open.path === path) this.#open.delete(other);
      if (other === ticket) break;
    }
    return true;
  }
}
