import { Fault, parse } from '../../api/fault.ts';
import { sourcesOf } from '../../api/kinds/delivery.ts';
import { Path } from '../../api/secret.ts';
import { deviceRefOf } from '../../hooks/entry/devices.ts';
import { withPool } from '../backend/with-pool.ts';
import { counted, emit, printable } from '../output.ts';
import type { Globals } from '../plugin.ts';
import { yamlOf } from '../yaml.ts';
import { type Conversion, VARIABLE } from './conversion.ts';
import { type Doc, type Edit, edited, type File, Findings, readDocs, rewriteFile } from './documents.ts';
import { type Plan, planFor } from './plan.ts';
import { bringValues } from './values.ts';

interface Converting {
  filename: string;
  pathPrefix?: string;
  inPlace: boolean;
  values: boolean;
  dryRun: boolean;
}

/** For `spec.access` of the HSMDevice. A namespace reads the paths under its own name with no rule. */
function accessRulesFor(conversions: Conversion[]): object[] {
  const rules = new Map<string, { namespaces: string[]; paths: string[]; write: true | undefined }>();
  for (const conversion of conversions.filter(({ spec }) => !spec.namespaceSelector)) {
    const { namespace = 'NAMESPACE', spec } = conversion;
    const paths = sourcesOf(conversion)
      .map(({ path = '' }) => path.replaceAll(VARIABLE, '*'))
      .filter((path) => spec.pushBack || !path.startsWith(`${namespace}/`));
    const id = `${namespace} ${spec.pushBack}`;
    const all = [...new Set([...(rules.get(id)?.paths ?? []), ...paths])].toSorted();
    if (all.length > 0) rules.set(id, { namespaces: [namespace], paths: all, write: spec.pushBack || undefined });
  }
  return [...rules].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
}

/** A file is edited whole or not at all if it holds values, since SOPS signs all of its documents together. */
function editInPlace(
  { conversions, edits }: Plan,
  docs: Doc[],
  verified: Set<Conversion> | undefined,
  findings: Findings,
): number {
  // A PushSecret goes only with the object that takes over its work.
  for (const each of conversions.filter((one) => verified && !verified.has(one)))
    for (const doc of [each.doc, ...(each.replaces ?? [])]) edits.delete(doc);
  const byFile = new Map<File, Edit[]>();
  for (const [doc, own] of edits) byFile.set(doc.file, [...(byFile.get(doc.file) ?? []), ...own]);
  function leave(doc: Doc, cause: string): void {
    if (byFile.delete(doc.file)) findings.problem(doc, [], `the file is not edited, since ${cause}`);
  }
  for (const doc of edits.keys())
    if (doc.isListed || /\.json$/i.test(doc.file.path)) leave(doc, 'it is JSON or a List');
  for (const conversion of conversions) {
    const { doc, holds } = conversion;
    if (holds && !verified) leave(doc, 'it holds values that are not known to be stored; use --values');
    if (holds === 'sops' && docs.some((other) => other.file === doc.file && !edits.has(other)))
      leave(doc, 'SOPS could not open its other documents afterwards');
  }
  for (const [file, own] of byFile) rewriteFile(file, own);
  return byFile.size;
}

async function printDocuments({ edits }: Plan, docs: Doc[]): Promise<void> {
  for (const doc of docs) {
    const own = edits.get(doc);
    const [start] = doc.node.range;
    const text = own && edited(doc.file.text, own, doc.node.range);
    // An item of a List is indented from its second line on.
    const indent = own?.[0]?.range === doc.node.range ? 0 : start - doc.file.text.lastIndexOf('\n', start) - 1;
    if (text) await emit(`---\n${' '.repeat(indent)}${text}${text.endsWith('\n') ? '' : '\n'}`);
  }
}

export async function convert(globals: Globals, options: Converting): Promise<void> {
  const { filename, pathPrefix, inPlace, values, dryRun } = options;
  if (inPlace && filename === '-') throw new Fault('InvalidInput', '--in-place needs a file or a folder');
  const prefix = pathPrefix && parse(Path, pathPrefix.replace(/\/$/, ''), '--path-prefix');
  const findings = new Findings();
  const docs = await readDocs(filename, findings);
  const plan = planFor(docs, { findings, prefix, deviceRef: deviceRefOf(globals.device, '--device') });
  if (plan.edits.size + findings.problems.length === 0)
    throw new Fault('InvalidInput', `${filename} holds nothing to convert`);

  const { lines, verified } =
    values || dryRun
      ? await withPool(globals, (pool) => bringValues(globals, pool, plan.conversions, { findings, dryRun }))
      : { lines: new Array<string>(), verified: undefined };
  if (inPlace && !dryRun) lines.push(`Edited ${counted(editInPlace(plan, docs, verified, findings), 'file')}.`);
  // Standard output has the manifests, unless nothing else is asked for.
  if (inPlace || dryRun) await emit(lines.map((line) => `${printable(line)}\n`).join(''));
  else await printDocuments(plan, docs);

  const access = accessRulesFor(plan.conversions);
  const isVague = plan.conversions.some(({ namespace, spec }) => !namespace && !spec.namespaceSelector);
  const vague = isVague ? ', with NAMESPACE replaced by wherever the manifests that name none are applied' : '';
  const report = [
    ...(inPlace || dryRun ? [] : lines),
    ...(access.length > 0
      ? [`The HSMDevice needs these rules in its spec${vague}:\n${yamlOf({ access }).trimEnd()}`]
      : []),
    ...findings.notes.map((note) => `Note: ${note}`),
    ...findings.problems,
  ];
  if (report.length > 0) console.error(printable(report.join('\n')));
  if (findings.problems.length > 0)
    throw new Fault('Unsupported', `${counted(findings.problems.length, 'thing')} above must be done by hand`);
}
