import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type YAMLMap } from 'yaml';
import { Fault } from '../../api/fault.ts';
import { checkText, lineAt } from './mistake.ts';

/** What a file's aliases may stand for in all, so that a small file cannot become a large value. */
export const MAX_ALIASED_BYTES = 4 * 1024 * 1024;
const NODE_BYTES = 16;
const STANDARD_TAG = /^tag:yaml\.org,2002:(str|binary|int|float|bool|null|timestamp|merge)$/;

const isObject = (value: unknown): value is object =>
  value instanceof Object && Object.getPrototypeOf(value) === Object.prototype;

/**
 * Plain values. The library's own conversion prints warnings that quote the file, and is quadratic in its aliases.
 * `allText` is for a file in which any scalar may be a secret.
 */
export function valuesOfDocuments(roots: ParsedNode[], text: string, name: string, allText = false): unknown[] {
  const anchors = new Map<string, { value: unknown; bytes: number }>();
  const unusedAnchors = new Map<string, ParsedNode>();
  let [bytes, aliased] = [0, 0];
  const where = (node: ParsedNode): string => lineAt(name, text, node.range[0]);
  function refuse(node: ParsedNode, cause: string): never {
    throw new Fault('InvalidInput', `${where(node)}: ${cause}`);
  }

  function objectOf(map: YAMLMap.Parsed): object {
    const members = new Map<string, unknown>();
    const bases: object[] = [];
    for (const pair of map.items) {
      const [key, value] = [read(pair.key), read(pair.value)];
      if (isScalar(pair.key) && pair.key.type === 'PLAIN' && key === '<<') {
        for (const base of [value].flat())
          bases.push(isObject(base) ? base : refuse(pair.key, 'only a map can be merged'));
        continue;
      }
      const isText = typeof key === 'string' || typeof key === 'number' || typeof key === 'boolean' || key === null;
      const member = isText ? String(key ?? '') : refuse(pair.key, 'a key must be text; quote a value that has braces');
      if (members.has(member)) refuse(pair.key, 'not valid YAML (duplicate key)');
      members.set(member, value);
    }
    for (const [key, value] of bases.flatMap((base) => Object.entries(base)))
      if (!members.has(key)) members.set(key, value);
    return Object.fromEntries(members);
  }

  function read(node: ParsedNode | null): unknown {
    if (!node) return null;
    if (isAlias(node)) {
      const source =
        anchors.get(node.source) ?? refuse(node, 'an alias is undefined; quote a value that starts with *');
      unusedAnchors.delete(node.source);
      bytes += source.bytes;
      aliased += source.bytes;
      return aliased > MAX_ALIASED_BYTES
        ? refuse(node, 'the aliases stand for over 4 MiB; write them out')
        : source.value;
    }
    const before = bytes;
    bytes += NODE_BYTES;
    let value: unknown;
    if (isMap(node)) value = objectOf(node);
    else if (isSeq(node)) value = node.items.map(read);
    else {
      // YAML drops the first word of `!open sesame` and of `&secret`, and either may be a password.
      if (node.tag && !STANDARD_TAG.test(node.tag)) refuse(node, 'a tag is unknown; quote a value that starts with !');
      if (node.anchor && node.type === 'PLAIN' && (allText || !node.source)) unusedAnchors.set(node.anchor, node);
      bytes += node.source.length;
      value = typeof node.value === 'string' ? checkText(node.value, () => where(node)) : node.value;
    }
    if (node.anchor) anchors.set(node.anchor, { value, bytes: bytes - before });
    return value;
  }

  return roots.map((root) => {
    anchors.clear();
    const value = read(root);
    const [unused] = unusedAnchors.values();
    return unused ? refuse(unused, 'an anchor is never used; quote a value that starts with &') : value;
  });
}
