import { Fault } from '../../api/fault.ts';
import { sortedEntries } from '../../api/secret.ts';
import { Budget, TEMPLATE_LIMITS } from './budget.ts';
import { fromBuffer, fromText, toBuffer } from './bytes.ts';
import { Execution } from './execute.ts';
import { cite, fail, Failure } from './failure.ts';
import { parse } from './syntax/parse.ts';
import { ANY, Dict, Struct, type Value } from './value.ts';

/** Bytes, or a struct of bytes such as {Value, SecretPath}. A struct prints its fields in the order given. */
export type Input = Buffer | Record<string, Buffer>;

export interface Rendering {
  values: Record<string, Input>;
  /** A secret of the object being rendered. Salts are derived from it, so equal inputs give equal output. */
  seed: Buffer;
  /** The struct that stands for a missing key. With it, a missing key fails only where its value is needed. */
  zero?: Record<string, Buffer>;
}

const structOf = (fields: Record<string, Buffer>): Struct =>
  new Struct(new Map(Object.entries(fields).map(([name, bytes]) => [fromText(name), fromBuffer(bytes)])));
const valueOf = (input: Input): Value => (Buffer.isBuffer(input) ? fromBuffer(input) : structOf(input));

function faultOf(error: unknown, key: string, source: string, current: number): Fault {
  const known = error instanceof Failure;
  const lines = source.slice(0, known ? (error.at ?? current) : current).split('\n');
  const column = Array.from(lines.at(-1) ?? '').length + 1;
  // Another error's text, even as a `cause` in a log, could quote a value.
  const cause = known ? error.message : `unexpected ${error instanceof Error ? error.name : 'error'}`;
  return new Fault('TemplateFailed', `template ${cite(key)} at ${lines.length}:${column}: ${cause}`);
}

/** Renders each of the Go templates with the values as its dot. Equal arguments give equal bytes or an equal Fault. */
export function render(
  templates: Record<string, string>,
  { values, seed, zero }: Rendering,
  budget = new Budget(),
): Record<string, Buffer> {
  const entries = Object.entries(values).map(([key, input]) => [fromText(key), valueOf(input)] as const);
  const rendered: [string, Buffer][] = [];
  let room: number = TEMPLATE_LIMITS.outputBytes;
  let sourceBytes = 0;
  for (const [key, source] of sortedEntries(templates)) {
    const execution = new Execution({ budget, seed }, room);
    try {
      sourceBytes += Buffer.byteLength(source);
      if (sourceBytes > TEMPLATE_LIMITS.sourceBytes) fail('the templates are more than 1 MiB in all');
      budget.spend(source.length + entries.length);
      const name = fromText(key);
      // Each has a dot of its own, so that `set` in one template cannot change another.
      execution.run(parse(name, source, budget), name, new Dict(new Map(entries), ANY, zero && structOf(zero)));
    } catch (error) {
      throw faultOf(error, key, source, execution.evaluator.at);
    }
    room -= execution.output.length;
    rendered.push([key, toBuffer(execution.output)]);
  }
  return Object.fromEntries(rendered);
}
