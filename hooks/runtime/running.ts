import type { Stored } from '../../api/kube/object.ts';
import type { Kube } from '../../platform/kube/client.ts';
import type { AnyController } from './controller.ts';
import type { Hook } from './hook.ts';
import type { Informers, InformerSpec } from './informers.ts';
import type { Leader } from './leader.ts';
import { startController } from './runtime.ts';

export interface Listed<Given> {
  /** Until the cluster has an object of this kind, neither the hooks nor Metacontroller load or watch anything for it. */
  awaits?: InformerSpec<Stored>;
  load: () => Promise<(given: Given) => AnyController>;
}

/** The controllers that have been started. None is stopped before the process ends. */
export class Running<Given extends { kube: Kube; informers: Informers; leader: Leader }> {
  readonly controllers: AnyController[] = [];
  readonly hooks = new Map<string, Hook>();
  readonly #given: Given;
  #waiting: Listed<Given>[];

  /** `onDue` is called when `startDue` has something to do. */
  constructor(listed: Listed<Given>[], given: Given, onDue: () => void) {
    this.#waiting = listed;
    this.#given = given;
    for (const each of listed)
      if (each.awaits) given.informers.get(each.awaits).subscribe(() => this.#waiting.includes(each) && onDue());
  }

  /** Starts each controller that has something to look after. Calls must not overlap. */
  async startDue(): Promise<void> {
    const { kube, informers, leader } = this.#given;
    await informers.synced();
    const due = this.#waiting.filter(({ awaits }) => !awaits || informers.get(awaits).items.size > 0);
    const declarations = await Promise.all(due.map(({ load }) => load()));
    this.#waiting = this.#waiting.filter((each) => !due.includes(each));
    const controllers = declarations.map((declare) => declare(this.#given));
    await informers.synced();
    this.controllers.push(...controllers);
    for (const controller of controllers) this.hooks.set(controller.name, startController(controller, kube, leader));
  }
}
