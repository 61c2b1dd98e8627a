// Loaded into a stack's supervisor. It starts a node's agent and KMS plugin from RELEASE_BUILD, for as long as the folder
// OLDER_NODES has a file with that node's name.
const childProcess = require('node:child_process');
const { existsSync } = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { join, resolve } = require('node:path');

if (process.argv.includes('supervise')) {
  delete process.env.NODE_OPTIONS;
  const { spawn } = childProcess;
  childProcess.spawn = (command, args, options) => {
    const [node] = /node-\d+/.exec(options?.env?.SOFTHSM2_CONF ?? '') ?? [];
    const isOlder = node && command === process.execPath && existsSync(join(process.env.OLDER_NODES, node));
    const script = resolve(process.env.RELEASE_BUILD, 'dist/cli/hsm-secrets.js');
    const older = [script, ...args.slice(1).filter((arg) => !arg.startsWith('--records='))];
    return spawn(command, isOlder ? older : args, options);
  };
  syncBuiltinESMExports();
}
