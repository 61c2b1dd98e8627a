// Reloader's annotations, wherever they stand: on a workload, or in a chart's values.
import { isMap, isNode, isScalar, visit, type YAMLMap } from 'yaml';
import { ANNOTATION } from '../../api/names.ts';
import type { Doc, Edit, Findings } from './documents.ts';

const OURS = `${ANNOTATION.autoReload}: all`;
const THEIRS = /^(\w+\.)?reloader\.stakater\.com\//;
const AUTO = /^((secret|configmap)\.)?reloader\.stakater\.com\/auto$/;
const NAMED = /^(secret|configmap)\.reloader\.stakater\.com\/reload$/;

function editsIn(map: YAMLMap, doc: Doc, kind: string, findings: Findings): Edit[] {
  const edits: Edit[] = [];
  for (const { key, value } of map.items) {
    if (!isScalar(key) || !key.range || !THEIRS.test(String(key.value))) continue;
    const [name, [start]] = [String(key.value), key.range];
    const setting = isScalar(value) ? String(value.value) : undefined;
    if (AUTO.test(name) && setting === 'false') continue;
    if (
      !(NAMED.test(name) || (AUTO.test(name) && setting === 'true')) ||
      /^(Cron)?Job$|^DeploymentConfig$/.test(kind)
    ) {
      findings.problem(doc, start, `${name} has no equivalent here`);
      continue;
    }
    if (!name.startsWith('reloader.'))
      findings.note(doc, start, `${name} becomes "all": every Secret and ConfigMap that the Pods use, and no other`);
    if (edits.length > 0 || map.has(ANNOTATION.autoReload)) continue;
    const end = isNode(value) ? value.range?.[1] : undefined;
    const indent = ' '.repeat(start - doc.file.text.lastIndexOf('\n', start) - 1);
    // An anchor may be used elsewhere, and a block's end is not the line's, so such an annotation stays beside ours.
    if (end === undefined || (isScalar(value) && (value.anchor || value.type?.startsWith('BLOCK'))))
      edits.push({ range: [start, start], text: map.flow ? `${OURS}, ` : `${OURS}\n${indent}` });
    else edits.push({ range: [start, end], text: OURS });
  }
  return edits;
}

export function reloaderEdits(doc: Doc, kind: string, findings: Findings): Edit[] {
  const edits: Edit[] = [];
  visit(doc.node, (role, node) => {
    if (isMap(node)) edits.push(...editsIn(node, doc, kind, findings));
    else if (role !== 'key' && isScalar(node) && /reloader\.stakater\.com(\/|~1)/.test(String(node.value)))
      findings.problem(doc, node.range?.[0] ?? 0, `a text holds an annotation of Reloader; change it to \`${OURS}\``);
  });
  return edits;
}
