// The KMS plugin's key files and control socket, for commands that run on a control-plane node.
export { Kek, openKeyFile } from '../kms-plugin/kek.ts';
export { listKeyFiles } from '../kms-plugin/key-files.ts';
export { ask } from '../kms-plugin/local-calls.ts';
