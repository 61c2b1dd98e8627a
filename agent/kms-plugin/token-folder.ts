import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';

// The PIN file's folder is where the plugin and the agent meet. Each listens on a socket of its own before it looks at
// the other's, so they never both have the tokens, and a socket ends with its process. The plugin gives way.

/** Listened on for as long as the agent has the tokens, or wants them. */
export const agentSocket = (pinFile: string): string => join(dirname(pinFile), 'agent.sock');
/** Listened on for as long as the plugin has the tokens. */
export const pluginSocket = (pinFile: string): string => join(dirname(pinFile), 'plugin.sock');

export const oldPinPath = (pinFile: string): string => `${pinFile}.old`;
export const loginsPath = (pinFile: string, key: string): string => join(dirname(pinFile), `logins.v1.${key}.json`);
export const ledgerKeysIn = (pinFile: string): string[] =>
  readdirSync(dirname(pinFile)).flatMap((name) => /^logins\.v1\.(\w+)\.json$/.exec(name)?.[1] ?? []);
