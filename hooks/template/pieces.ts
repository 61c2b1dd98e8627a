// A template as a row of texts and actions, for working back from its output to its values.
import { Budget } from './budget.ts';
import { fromText, toText } from './bytes.ts';
import { Fault } from '../../api/fault.ts';
import { Failure } from './failure.ts';
import { parse } from './syntax/parse.ts';
import type { Command, Statement } from './syntax/tree.ts';

/** Text is bytes, one to a character. An action has a `key` if it prints that key's value through `functions`. */
export type Piece = { text: string } | { key?: string; functions: string[] };

function keyIn({ head, args: [first, second, third] }: Command): string | undefined {
  if (head.kind === 'fields' && head.of.kind === 'dot' && head.names.length === 1 && !first) return head.names[0];
  const isLookup = head.kind === 'function' && ['index', 'get'].includes(head.name) && first?.kind === 'dot' && !third;
  return isLookup && second?.kind === 'constant' && typeof second.value === 'string' ? second.value : undefined;
}

function pieceOf(statement: Statement): Piece {
  if (statement.kind === 'text') return { text: statement.text };
  if (statement.kind !== 'action' || statement.pipeline.variables.length > 0) return { functions: [] };
  const [first, ...rest] = statement.pipeline.commands;
  const key = first && keyIn(first);
  const functions = rest.map(({ head, args }) => (head.kind === 'function' && args.length === 0 ? head.name : ''));
  return { key: key && toText(key), functions };
}

/** Fails if the template does not parse, or calls a function that there is not. */
export function piecesOf(template: string): Piece[] {
  try {
    return (parse(fromText('out'), template, new Budget()).get('out') ?? []).map(pieceOf);
  } catch (error) {
    throw error instanceof Failure ? new Fault('TemplateFailed', error.message) : error;
  }
}
