// The thread that renders heavy templates. Unlike postMessage's own copying, `serialize` keeps a Buffer a Buffer.
import { deserialize, serialize } from 'node:v8';
import { parentPort } from 'node:worker_threads';
import { attempt, Fault } from '../../api/fault.ts';
import type { Answer, Task } from './offload.ts';
import { render } from './render.ts';

parentPort?.on('message', (message: Uint8Array) => {
  const task: Task = deserialize(message);
  const result = attempt(() => render(task.templates, task.rendering));
  const answer: Answer = result instanceof Fault ? { fault: result.toJSON() } : { rendered: result };
  // oxlint-disable-next-line unicorn/require-post-message-target-origin -- a thread's port has no origin
  parentPort?.postMessage(serialize(answer));
});
