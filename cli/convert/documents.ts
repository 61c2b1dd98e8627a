// The files that `convert` reads, and the places in them that its messages name.
import { chmodSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { isMap, isNode, isScalar, isSeq, type ParsedNode } from 'yaml';
import * as z from 'zod';
import { attempt, Fault } from '../../api/fault.ts';
import { textOf } from '../../platform/text.ts';
import { fileFault, readWhole, writeWhole } from '../../platform/whole-file.ts';
import { MANIFEST_BYTES } from '../input/document.ts';
import { readBytes } from '../input/file.ts';
import { lineAt } from '../input/mistake.ts';
import { documentsIn } from '../input/yaml-parse.ts';
import { valuesOfDocuments } from '../input/yaml-value.ts';

/** A file with none of these is not parsed, so it may be a Helm template, or anything else. */
const OF_A_PEER = /external-secrets\.io|ExternalSecret|reloader\.stakater\.com|SealedSecret|ENC\[AES256_GCM,/;

export interface File {
  path: string;
  text: string;
  bytes: Buffer;
}

export interface Doc {
  file: File;
  node: ParsedNode;
  value: unknown;
  /** An item of a List cannot be replaced in its file. */
  isListed?: boolean;
}

export type Field = readonly PropertyKey[];

/** New text for a part of a file. */
export interface Edit {
  range: readonly [start: number, end: number, ...rest: number[]];
  text: string;
}

function offsetOf(node: unknown, [first, ...rest]: Field): number | undefined {
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === first) : undefined;
  const inner = isSeq(node) && typeof first === 'number' ? node.items[first] : pair?.value;
  const own = pair?.key ?? inner;
  return (inner === undefined ? undefined : offsetOf(inner, rest)) ?? (isNode(own) ? own.range?.[0] : undefined);
}

/** What a person must know. A problem is something left unconverted, and fails the command. */
export class Findings {
  readonly problems: string[] = [];
  readonly notes: string[] = [];

  /** `at` is a field of the document, or an offset in its file. */
  problem(doc: Doc, at: Field | number, message: string): void {
    this.problems.push(`${placeOf(doc, at)}: ${message}`);
  }

  note(doc: Doc, at: Field | number, message: string): void {
    this.notes.push(`${placeOf(doc, at)}: ${message}`);
  }
}

const placeOf = ({ file, node }: Doc, at: Field | number): string =>
  lineAt(file.path, file.text, typeof at === 'number' ? at : (offsetOf(node, at) ?? node.range[0]));

function filesUnder(path: string, isNamed = true): string[] {
  try {
    if (path === '-' || (isNamed && !statSync(path).isDirectory())) return [path];
    return readdirSync(path, { withFileTypes: true })
      .toSorted((a, b) => (a.name < b.name ? -1 : 1))
      .flatMap((entry) => {
        if (!entry.isDirectory())
          return entry.isFile() && /\.(ya?ml|json|env)$/i.test(entry.name) ? join(path, entry.name) : [];
        return ['.git', 'node_modules'].includes(entry.name) ? [] : filesUnder(join(path, entry.name), false);
      });
  } catch (error) {
    throw error instanceof Fault ? error : fileFault('read', path, error);
  }
}

function docsIn(file: File): Doc[] {
  const nodes = documentsIn(file.text, file.path, 'core');
  const values = valuesOfDocuments(nodes, file.text, file.path);
  return nodes.flatMap((node, at) => {
    const list = z
      .object({ kind: z.string().endsWith('List'), items: z.array(z.unknown()) })
      .safeParse(values[at]).data;
    const items =
      list && isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === 'items')?.value : undefined;
    if (!isSeq(items)) return { file, node, value: values[at] };
    return items.items.map((item, index): Doc => ({ file, node: item, value: list?.items[index], isListed: true }));
  });
}

/** The documents of each file that mentions a peer. A file that does not parse is a problem, and stops no other. */
export async function readDocs(root: string, findings: Findings): Promise<Doc[]> {
  const docs: Doc[] = [];
  for (const path of filesUnder(root)) {
    const bytes = await readBytes(path, MANIFEST_BYTES);
    if (!OF_A_PEER.test(bytes.toString('latin1').replaceAll('\0', ''))) continue;
    const found = attempt(() => docsIn({ path, bytes, text: textOf(bytes, path) }));
    if (found instanceof Fault) findings.problems.push(found.message);
    else docs.push(...found);
  }
  return docs;
}

/** The namespace of the nearest kustomization.yaml that has one, in the file's folder or above it in its repository. */
export function namespaceByKustomize({ path }: File): string | undefined {
  if (path === '-') return undefined;
  for (let folder = dirname(resolve(path)); folder !== dirname(folder); folder = dirname(folder)) {
    const text = ['yaml', 'yml']
      .map((end) => readWhole(join(folder, `kustomization.${end}`), MANIFEST_BYTES))
      .join('\n');
    const namespace = /^namespace: *(?:&\S+ +)?["']?([a-z0-9-]+)["']? *(#.*)?\r?$/m.exec(text)?.[1];
    if (namespace || statSync(join(folder, '.git'), { throwIfNoEntry: false })) return namespace;
  }
  return undefined;
}

export function edited(text: string, edits: Edit[], [from, to]: Edit['range'] = [0, text.length]): string {
  let [result, end] = ['', from];
  for (const { range, text: replacement } of edits.toSorted((a, b) => a.range[0] - b.range[0])) {
    result += text.slice(end, range[0]) + replacement;
    end = range[1];
  }
  return result + text.slice(end, to);
}

/** Writes it as UTF-8, with the line endings and the mode that it had. */
export function rewriteFile({ path, bytes, text }: File, edits: Edit[]): void {
  const target = realpathSync(path);
  const { mode } = statSync(target);
  const usesCrLf = /\r\0?\n/.test(bytes.toString('latin1'));
  writeWhole(target, edited(text, edits).replaceAll('\n', usesCrLf ? '\r\n' : '\n'));
  chmodSync(target, mode);
}
