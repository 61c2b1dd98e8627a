import { rmSync } from 'node:fs';
import { build } from 'esbuild';
import { packagePath } from '../platform/package.ts';
import { BUNDLE, PAGE } from './bundle.ts';

rmSync(packagePath(BUNDLE.outdir), { recursive: true, force: true });
await Promise.all([build(BUNDLE), build(PAGE)]);
