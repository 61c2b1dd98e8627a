import { execFileSync } from 'node:child_process';
import { parseAllDocuments } from 'yaml';
import { parse } from '../../api/fault.ts';
import { Manifest } from '../../api/kube/object.ts';
import { programPath } from '../../dev/programs.ts';
import { packagePath } from '../../platform/package.ts';

export const manifestsIn = (text: string): Manifest[] =>
  parseAllDocuments(text).flatMap((document) =>
    document.toJS() ? [parse(Manifest, document.toJS(), 'a manifest')] : [],
  );

/** What kustomize makes of a folder of config/. */
export const rendered = (folder: string): Manifest[] =>
  manifestsIn(execFileSync(programPath('kubectl'), ['kustomize', packagePath('config', folder)], { encoding: 'utf8' }));
