// Loaded into a stack's supervisor, which passes it on to the hooks and the agents, so that it works with any build.
// On SIGUSR2 it collects garbage, and writes what is still in use to CHAOS_PROBES/PID.
const childProcess = require('node:child_process');
const { renameSync, writeFileSync } = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { getHeapCodeStatistics } = require('node:v8');
const { isMainThread } = require('node:worker_threads');

if (process.argv.includes('supervise')) {
  delete process.env.NODE_OPTIONS;
  const { spawn } = childProcess;
  const own = ['--expose-gc', '--require', __filename];
  childProcess.spawn = (command, args, options) =>
    spawn(command, command === process.execPath ? [...own, ...args] : args, options);
  syncBuiltinESMExports();
} else if (isMainThread) {
  const file = `${process.env.CHAOS_PROBES}/${process.pid}`;
  process.on('SIGUSR2', () => {
    // The second collection frees what the first one's finalisers let go of.
    globalThis.gc();
    globalThis.gc();
    const usage = process.memoryUsage();
    const { code_and_metadata_size: compiled, bytecode_and_metadata_size: bytecode } = getHeapCodeStatistics();
    writeFileSync(`${file}.new`, JSON.stringify({ ...usage, code: compiled + bytecode }));
    renameSync(`${file}.new`, file);
  });
  const leaked = [];
  const bytes = 1024 * Number(process.env.CHAOS_LEAK_KIB ?? 0);
  if (bytes > 0) setInterval(() => leaked.push(new ArrayBuffer(bytes)), 1000).unref();
}
