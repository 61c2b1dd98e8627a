import type * as z from 'zod';
import { KINDS, schemaOf } from '../../api/kinds/crd.ts';
import type { Kind } from '../../api/kinds/kind.ts';

type Schema = z.core.JSONSchema.JSONSchema;

/** Where each set of fields was first listed, by its JSON. Later uses point there, so a block is described once. */
type Listed = Map<string, { kind: string; path: string }>;

function rowsOf(schema: Schema, prefix: string, kind: string, listed: Listed): string[] {
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    if (typeof field === 'boolean') return [];
    const item = typeof field.items === 'object' && !Array.isArray(field.items) ? field.items : undefined;
    const type = item ? `list of ${String(item.type)}` : String(field.type ?? 'see text');
    const required = schema.required?.includes(name) ? ', required' : '';
    const path = `${prefix}.${name}`;
    const row = (note = ''): string => `| \`${path}\` | ${type}${required} | ${field.description}${note} |`;
    const inner = item ?? field;
    const unlisted = name === 'conditions' || field.description?.startsWith('Accepted for compatibility');
    if (unlisted || Object.keys(inner.properties ?? {}).length === 0) return [row()];
    const fields = JSON.stringify([inner.properties, inner.required]);
    const first = listed.get(fields);
    if (first) {
      const section = first.kind === kind ? '' : ` of [${first.kind}](#${first.kind.toLowerCase()})`;
      return [row(` Same fields as \`${first.path}\`${section}.`)];
    }
    listed.set(fields, { kind, path });
    return [row(), ...rowsOf(inner, item ? `${path}[]` : path, kind, listed)];
  });
}

function sectionOf({ resource, shortName, description, spec, status }: Kind, listed: Listed): string {
  const rows = [
    ...rowsOf(schemaOf(spec), 'spec', resource.kind, listed),
    ...rowsOf(schemaOf(status), 'status', resource.kind, listed),
  ];
  const table = ['| Field | Type | Meaning |', '| --- | --- | --- |', ...rows].join('\n');
  return `## ${resource.kind}\n\n${description} Short name: \`${shortName}\`.\n\n${table}\n`;
}

export function fieldReference(): string {
  const listed: Listed = new Map();
  return `# Field reference\n\n${KINDS.map((kind) => sectionOf(kind, listed)).join('\n')}`;
}
