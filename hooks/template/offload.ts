// A template may compute for a third of a second. On the hooks' own thread, that would hold up every namespace.
import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { deserialize, serialize } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { Fault, type FaultData } from '../../api/fault.ts';
import { FairQueue } from '../../platform/jobs/fair-queue.ts';
import { packagePath } from '../../platform/package.ts';
import { Budget } from './budget.ts';
import { render, type Rendering } from './render.ts';

/** What one decision may render on the hooks' own thread: about 2 ms. */
export const INLINE_STEPS = 40_000;
/** The thread's memory, and the values in it, are given back after this long without work. */
const IDLE_MS = 60_000;

type Rendered = Record<string, Buffer>;
export interface Task {
  templates: Record<string, string>;
  rendering: Rendering;
}
export type Answer = { rendered: Rendered } | { fault: FaultData };

/** Set only while `withTemplates` runs a decision, which is synchronous. */
let renderer: ((task: Task) => Rendered) | undefined;

/** `render`, for code that a hook's decision may call. */
export const renderFairly: typeof render = (templates, rendering) =>
  renderer ? renderer({ templates, rendering }) : render(templates, rendering);

/**
 * Gives the result of `decide`, a pure function. If its templates are too heavy for this thread, that result is thrown
 * away: `offload` renders them, and `decide` runs again with their output at hand.
 */
export async function withTemplates<T>(decide: () => T, offload: (task: Task) => Promise<Answer>): Promise<T> {
  const answered: { task: Task; answer: Answer }[] = [];
  for (;;) {
    const heavy: Task[] = [];
    let steps = INLINE_STEPS;
    renderer = (task) => {
      const answer = answered.find((known) => isDeepStrictEqual(known.task, task))?.answer;
      if (answer && 'fault' in answer) throw Fault.of(answer.fault);
      if (answer) return answer.rendered;
      const budget = new Budget(steps);
      try {
        return render(task.templates, task.rendering, budget);
      } finally {
        steps = budget.left;
        if (!(steps >= 0)) heavy.push(task);
      }
    };
    try {
      const decision = decide();
      if (heavy.length === 0) return decision;
    } catch (error) {
      if (heavy.length === 0) throw error;
    } finally {
      renderer = undefined;
    }
    for (const task of heavy) answered.push({ task, answer: await offload(task) });
  }
}

const queue = new FairQueue({ total: 1, perKey: 1 });
let thread: { worker: Worker; idle?: NodeJS.Timeout } | undefined;

/** Renders on the one other thread, where namespaces take turns. */
export function renderOnThread(namespace: string, task: Task): Promise<Answer> {
  return queue.run(namespace, async () => {
    const { worker, idle } = thread ?? {
      worker: new Worker(packagePath('dist/hooks/template/worker.js'), { execArgv: [] }),
    };
    clearTimeout(idle);
    // A thread that fails has ended, so the next task starts another.
    thread = undefined;
    worker.ref();
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- a thread's port has no origin
    worker.postMessage(serialize(task));
    const [message] = await once(worker, 'message');
    worker.unref();
    const end = (): void => {
      thread = undefined;
      void worker.terminate();
    };
    thread = { worker, idle: setTimeout(end, IDLE_MS).unref() };
    const answer: Answer = deserialize(message);
    return answer;
  });
}
