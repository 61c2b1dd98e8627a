import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type YAMLMap } from 'yaml';
import { Fault } from '../../api/fault.ts';
import { checkText, lineAt } from './mistake.ts';

/** What a file's aliases may stand for in all, so that a small file cannot become a large value. */
export const MAX_ALIASED_BYTES = 4 * 1024 * 1024;
const NODE_BYTES = 16;

const isObject = (value: unknown): value is object =>
  value instanceof Object && Object.getPrototypeOf(value) === Object.prototype;

/** Plain values. The library's own conversion prints warnings that quote the file, and is quadratic in its aliases. */
export function valuesOfDocuments(roots: ParsedNode[], text: string, name: string): unknown[] {
  const anchors = new Map<string, { value: unknown; bytes: number }>();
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
      bytes += node.source.length;
      value = typeof node.value === 'string' ? checkText(node.value, () => where(node)) : node.value;
    }
    if (node.anchor) anchors.set(node.anchor, { value, bytes: bytes - before });
    return value;
  }

  return roots.map((root) => {
    anchors.clear();
    return read(root);
  });
}
