import type { BuildOptions } from 'esbuild';
import { packagePath } from '../platform/package.ts';

/**
 * Node.js spends most of a start on finding and reading hundreds of small files, and keeps their unused code. So dist/ has
 * a few large ones. Each `import()` gets its own, and is still loaded only when it runs.
 */
export const BUNDLE = {
  absWorkingDir: packagePath(),
  entryPoints: [
    'cli/hsm-secrets.ts',
    'cli/kubectl-hsm.ts',
    'cli/kubectl-complete-hsm.ts',
    'agent/pkcs11/worker.ts',
    'hooks/template/worker.ts',
    // The tests of a later release start this one's local stack through it.
    'dev/control.ts',
  ],
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  external: [
    // Native modules.
    'pkcs11js',
    'koffi',
    'usb',
    // Large libraries that few installs load.
    '@aws-sdk/*',
    '@smithy/*',
    'google-auth-library',
    '@grpc/*',
    // Bundled, it would run after the library that needs it.
    'reflect-metadata',
  ],
  // The CommonJS libraries require Node.js's own modules.
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  // Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
} satisfies BuildOptions;

export const PAGE = {
  absWorkingDir: packagePath(),
  entryPoints: ['hooks/web/page/main.ts'],
  outdir: 'dist/hooks/web/page',
  bundle: true,
  format: 'esm',
  target: 'es2023',
} satisfies BuildOptions;
