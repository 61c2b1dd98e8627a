import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { Fault, parseJson } from '../api/fault.ts';
import { DEFAULT_ENCRYPTION_DIR, OPERATOR_NAMESPACE } from '../api/names.ts';
import { packagePath } from '../platform/package.ts';

export const DEV_DEVICE = { namespace: OPERATOR_NAMESPACE, name: 'dev' };

export const SUPERVISOR = 'supervisor';

export const commandPath = (name: 'hsm-secrets' | 'kubectl-hsm' | 'kubectl-complete-hsm'): string =>
  packagePath(`dist/cli/${name}.js`);

/** What a running stack tells the other commands. */
export const StackInfo = z.object({
  engine: z.string(),
  nodes: z.int(),
  apiServers: z.int().default(1),
  api: z.string(),
  hooks: z.string(),
  metrics: z.string(),
});
export type StackInfo = z.infer<typeof StackInfo>;

export const infoPath = (dir: string): string => join(dir, 'stack.json');
/** What belongs to the first API server has no number. */
export const numbered = (name: string, server: number): string => (server === 1 ? name : `${name}-${server}`);
export const kubeconfigPath = (dir: string, server = 1): string => join(dir, numbered('kubeconfig', server));
export const nodeName = (number: number): string => `node-${number}`;

/** Each `*.conf` in this folder is a token that is plugged into the node. */
export const portsOf = (dir: string, node: string): string => join(dir, 'nodes', node, 'softhsm');

/** The folder that stands for a path on a node. */
export const hostPath = (dir: string, node: string, path: string): string => join(dir, 'nodes', node, 'host', path);
export const encryptionFolder = (dir: string, node: string): string => hostPath(dir, node, DEFAULT_ENCRYPTION_DIR);

export function readInfo(dir: string): StackInfo {
  if (existsSync(infoPath(dir))) return parseJson(StackInfo, readFileSync(infoPath(dir), 'utf8'), infoPath(dir));
  throw new Fault('NotFound', `${dir} holds no stack; start one with \`hsm-secrets dev up --dir ${dir}\``);
}
