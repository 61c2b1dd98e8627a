// The KMS plugin as a program. It loads gRPC, so it is apart from node.ts.
export { type PluginOptions, runPlugin } from '../kms-plugin/plugin.ts';
