import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { commandPath } from '../dev/layout.ts';

/** Runs a program to its end. */
export async function execute(command, args, { input = '', ...options } = {}) {
  const child = spawn(command, args, { timeout: 120_000, ...options });
  child.stdin.on('error', () => undefined).end(input);
  const [bytes, errors, [code]] = await Promise.all([buffer(child.stdout), text(child.stderr), once(child, 'exit')]);
  return { code, bytes, output: bytes.toString(), errors };
}

/** Runs a program that must succeed. */
export async function succeed(command, args, options) {
  const result = await execute(command, args, options);
  assert.is(result.code, 0, `${command} ${args.slice(0, 4).join(' ')} failed: ${result.errors}`);
  return result;
}

/** The compiled `kubectl hsm`. Calling it expects success; `refused` expects an exit code and a message. */
export function plugin(globals, defaults, [node, ...first] = [process.execPath]) {
  const argsOf = (args) => [
    ...first,
    commandPath('kubectl-hsm'),
    ...globals,
    ...(Array.isArray(args) ? args : args.split(' ')),
  ];
  const optionsOf = (options) => ({ ...defaults, ...options, env: { ...defaults.env, ...options?.env } });
  const hsm = (args, options) => succeed(node, argsOf(args), optionsOf(options));
  return Object.assign(hsm, {
    json: async (args, options) => JSON.parse((await hsm(`${args} -o json`, options)).output),
    async refused(args, code, message, options) {
      const result = await execute(node, argsOf(args), optionsOf(options));
      assert.match(result.errors, message);
      assert.is(result.code, code, `exit code ${result.code}: ${result.errors}`);
      return result;
    },
  });
}
