#!/usr/bin/env node
// The files of commands/ only declare. Each action imports its code when it runs, so help and completion load none.
import { addBackupCommands } from './commands/backup.ts';
import { addCompletionCommands, complete } from './commands/completion.ts';
import { addDailyCommands } from './commands/daily.ts';
import { addEncryptionCommands } from './commands/encryption.ts';
import { addIssuerCommands } from './commands/issuers.ts';
import { addOpenBaoCommands } from './commands/openbao.ts';
import { addPinCommands } from './commands/pin.ts';
import { addPoolCommands } from './commands/pool.ts';
import { addReadCommands } from './commands/read.ts';
import { addShapingCommands } from './commands/shaping.ts';
import { addStatusCommands } from './commands/status.ts';
import { addTransferCommands } from './commands/transfer.ts';
import { addWriteCommands } from './commands/write.ts';
import { newPlugin } from './plugin.ts';
import { run } from './run.ts';

const plugin = newPlugin();
addReadCommands(plugin);
addWriteCommands(plugin);
addDailyCommands(plugin);
addTransferCommands(plugin);
addShapingCommands(plugin);
addPoolCommands(plugin);
addPinCommands(plugin);
addBackupCommands(plugin);
addIssuerCommands(plugin);
addOpenBaoCommands(plugin);
addEncryptionCommands(plugin);
addStatusCommands(plugin);
addCompletionCommands(plugin);
await (process.argv[2] === '__complete' ? complete(plugin, process.argv.slice(3)) : run(plugin));
