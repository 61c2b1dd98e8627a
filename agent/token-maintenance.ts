import { Fault, type Reason } from '../api/fault.ts';
import { isBehind } from '../api/record.ts';
import { newestRoster } from '../api/roster.ts';
import { idOf, type Replica } from '../platform/pool/view.ts';
import { delayAfter } from '../platform/jobs/backoff.ts';
import { Job } from '../platform/jobs/job.ts';
import { completeKeyring, trusteesOf } from './replication/identities.ts';
import { followRoster } from './replication/storage-policy.ts';
import type { PoolCoordinator } from './replication/coordinator.ts';
import type { Opened, Token } from './discovery/token.ts';

const DEFAULT_RESCAN_SECONDS = 30;
/** Each attempt to convert or move records may write to the token. */
const STORAGE_RETRIES = { firstMs: 2000, longestMs: 600_000 };
/** A peer or a primary that has just changed is no fault of this token. */
const PASSING: Reason[] = ['Superseded', 'AgentUnreachable', 'NoToken'];

export interface MaintenanceOptions {
  node: string;
  coordinator: PoolCoordinator;
  tokens: () => Token[];
  localReplicas: () => Replica[];
  remoteReplicas: () => Replica[];
  onChange: () => void;
}

/** Whether another node has written to this very token, a network HSM, since it was last read here. */
function isOutrun({ tokenReplica: { membership, store }, keyring }: Opened, twin: Replica): boolean {
  return (
    twin.membership.epoch > membership.epoch ||
    newestRoster(membership.roster, [twin.membership]) !== membership.roster ||
    (twin.membership.roster !== undefined && !membership.roster) ||
    (twin.state.identities ?? []).some((identity) => !keyring.identities.includes(identity)) ||
    [...twin.heads.values()].some((head) => isBehind(store.heads.get(head.path), head))
  );
}

/** The background work on open tokens: rescans, keys, the records' format and place, and catching up. Each token has a loop of its own. */
export class TokenMaintenance {
  rescanSeconds = DEFAULT_RESCAN_SECONDS;
  readonly #options: MaintenanceOptions;
  readonly #loops = new Map<Token, Job>();
  readonly #governing: Job;
  readonly #setbacks = new WeakMap<Token, { fault: Fault; count: number; retryAt: number; wanted: string }>();

  constructor(options: MaintenanceOptions) {
    this.#options = options;
    this.#governing = new Job('governing the pool', 5000, () => options.coordinator.govern());
  }

  /** Call it when tokens, peers or the roster have changed. */
  nudge(): void {
    const tokens = this.#options.tokens();
    for (const [token, loop] of this.#loops) {
      if (tokens.includes(token)) continue;
      this.#loops.delete(token);
      void loop.stop();
    }
    for (const token of tokens) {
      const loop =
        this.#loops.get(token) ?? new Job(`maintenance of token ${token.serial}`, 1000, () => this.#tend(token));
      this.#loops.set(token, loop);
      loop.trigger();
    }
    this.#governing.trigger();
  }

  async stop(): Promise<void> {
    await Promise.all([this.#governing, ...this.#loops.values()].map((loop) => loop.stop()));
  }

  async #tend(token: Token): Promise<void> {
    const { opened } = token;
    if (!opened) return;
    // Secrets are mirrored without keys, and keys are shared with a token that is too full for the secrets.
    const failures: Fault[] = [];
    const note = (error: unknown): void => void failures.push(Fault.from(error));
    const { node, localReplicas, remoteReplicas } = this.#options;
    const { twinCheck } = opened.tokenReplica;
    await twinCheck.compare(node, [...localReplicas(), ...remoteReplicas()]).catch(note);
    const steps = [
      () => this.#reread(token, opened),
      () => this.#shareKeys(opened),
      () => this.#followRoster(token, opened),
      () => this.#catchUp(opened),
    ];
    for (const step of steps) if (twinCheck.isAnnounced && token.opened === opened) await step().catch(note);
    // Its records have moved.
    if (!token.opened && !token.fault) await token.tend(true).catch(note);
    const own = failures.find(({ reason }) => !PASSING.includes(reason));
    if (own || failures.length === 0) token.syncError = own;
    this.#options.onChange();
    if (own) throw own;
  }

  async #reread(token: Token, opened: Opened): Promise<void> {
    const { tokenReplica, keyring } = opened;
    const twins = this.#options.remoteReplicas().filter((remote) => idOf(remote) === tokenReplica.membership.id);
    if (twins.some(({ state }) => state.recipient && state.recipient !== keyring.recipient)) await token.key.load();
    // The loop may sleep for another second, which counts toward the interval.
    const due = Math.abs(Date.now() - tokenReplica.store.scannedAt) >= Math.max(this.rescanSeconds - 1, 0.9) * 1000;
    if (!due && !twins.some((twin) => isOutrun(opened, twin))) return;
    await tokenReplica.store.rescan();
    tokenReplica.store.useSalt(tokenReplica.membership.id);
    await tokenReplica.store.sweep();
  }

  async #shareKeys({ tokenReplica, keyring }: Opened): Promise<void> {
    const view = this.#options.coordinator.view();
    // Of the nodes that see one network HSM, only the one that speaks for it writes to it.
    const speaks = trusteesOf(view).some(({ heads }) => heads === tokenReplica.store.heads);
    if (speaks) await completeKeyring(view, tokenReplica.membership.id, keyring);
  }

  async #followRoster(token: Token, opened: Opened): Promise<void> {
    const view = this.#options.coordinator.view();
    const wanted = `${view.roster?.format} ${view.roster?.storage}`;
    const known = this.#setbacks.get(token);
    const last = known?.wanted === wanted ? known : undefined;
    if (last && performance.now() < last.retryAt) throw last.fault;
    try {
      if (await followRoster(view, opened)) this.#loops.get(token)?.trigger();
      this.#setbacks.delete(token);
    } catch (error) {
      const [fault, count] = [Fault.from(error), (last?.count ?? 0) + 1];
      const retryAt = performance.now() + delayAfter(count, STORAGE_RETRIES);
      if (!PASSING.includes(fault.reason)) this.#setbacks.set(token, { fault, count, retryAt, wanted });
      throw fault;
    }
  }

  async #catchUp({ tokenReplica }: Opened): Promise<void> {
    const { coordinator, onChange } = this.#options;
    while (await coordinator.catchUp(tokenReplica.membership.id)) onChange();
    // Admit a joining token as soon as it has caught up, without waiting for the timer.
    if (coordinator.view().joining.length > 0) this.#governing.trigger();
  }
}
