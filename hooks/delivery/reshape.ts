// A tenant's regexps and YAML cost as much as its templates can, so they run as templates, under the same limits.
import * as z from 'zod';
import { Fault, isFault } from '../../api/fault.ts';
import type { Source } from '../../api/kinds/delivery.ts';
import { renderFairly } from '../template/offload.ts';

const NO_SEED = Buffer.alloc(0);
const SPREAD = '{{ members .text | toRawJson }}';
const REWRITE = `{{ $rules := fromJson .rules }}[{{ range $at, $key := fromJson .keys }}
  {{- range $rules }}{{ $key = regexReplaceAll .regexp $key .to }}{{ end }}
  {{- if $at }},{{ end }}{{ toJson $key }}{{ end }}]`;

function computed(template: string, values: Record<string, Buffer>, what: string): unknown {
  try {
    return JSON.parse(String(renderFairly({ out: template }, { values, seed: NO_SEED })['out']));
  } catch (error) {
    if (!isFault(error, 'TemplateFailed')) throw error;
    throw new Fault('InvalidSecret', `${what}: ${error.message.replace(/^.*? at \d+:\d+: (\w+: )?/, '')}`);
  }
}

export const membersIn = (text: Buffer, what: string): [key: string, value: Buffer][] =>
  Object.entries(computed(SPREAD, { text }, `${what} cannot be spread`) ?? {}).map(([key, value]) => [
    key,
    Buffer.from(String(value)),
  ]);

export function rewritten(keys: string[], rules: Source['rewrite']): string[] {
  if (!rules?.length || keys.length === 0) return keys;
  const values = { keys: Buffer.from(JSON.stringify(keys)), rules: Buffer.from(JSON.stringify(rules)) };
  return z.array(z.string()).parse(computed(REWRITE, values, 'the keys cannot be rewritten'));
}
