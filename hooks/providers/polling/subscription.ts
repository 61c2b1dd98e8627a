/** A poll, or anything else whose first result a parent waits for. */
export interface Polled {
  /** When the read that gave the current result began. */
  readonly readAt: number;
  ensureReadSince?(time: number): void;
  reschedule?(): void;
}

/** One parent's claim on shared logins, polls and watches. It lasts until the parent is planned again. */
export class Subscription {
  /** Called when something that the plan was made from has changed, such as a credential. */
  readonly replan: () => void;
  /** Called when a poll has a new result. */
  readonly changed: () => void;
  /** The longest that the parent wants to wait between two reads. */
  seconds: () => number = () => Infinity;
  readonly polls: Polled[] = [];
  readonly releases: (() => void)[] = [];

  constructor(replan: () => void, changed: () => void) {
    this.replan = replan;
    this.changed = changed;
  }

  release(): void {
    // A login is revoked through a server that was taken before it.
    for (const release of this.releases.splice(0).toReversed()) release();
  }
}

/** Objects by key. Each is created for its first subscription, and stopped when its last one is released. */
export class RefCounted<T extends { stop(): void }> {
  readonly #items = new Map<string, { item: T; subscriptions: Set<Subscription> }>();

  take(subscription: Subscription, key: string, create: (subscriptions: ReadonlySet<Subscription>) => T): T {
    const subscriptions = this.#items.get(key)?.subscriptions ?? new Set<Subscription>();
    const item = this.#items.get(key)?.item ?? create(subscriptions);
    if (subscriptions.has(subscription)) return item;
    this.#items.set(key, { item, subscriptions: subscriptions.add(subscription) });
    subscription.releases.push(() => {
      subscriptions.delete(subscription);
      if (subscriptions.size > 0) return;
      this.#items.delete(key);
      item.stop();
    });
    return item;
  }

  subscriptionsOf(key: string): Subscription[] {
    return [...(this.#items.get(key)?.subscriptions ?? [])];
  }
}

/** Names what plans are made from, such as a Namespace, so that its change remakes only the plans that read it. */
export class Topics {
  readonly #topics = new RefCounted();

  join(subscription: Subscription, topic: string): void {
    this.#topics.take(subscription, topic, () => ({ stop: () => undefined }));
  }

  announce(topic: string): void {
    for (const subscription of this.#topics.subscriptionsOf(topic)) subscription.replan();
  }
}
