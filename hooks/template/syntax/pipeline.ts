import type { Budget } from '../budget.ts';
import { fromText } from '../bytes.ts';
import { cite, fail } from '../failure.ts';
import { functionNamed } from '../functions/library.ts';
import type { Cursor } from './cursor.ts';
import { charOf, numberOf, stringOf } from './literal.ts';
import type { Command, Operand, Pipeline } from './tree.ts';

export interface Context {
  cursor: Cursor;
  budget: Budget;
  variables: string[];
  inRange: boolean;
}

const CONSTANTS = new Map(Object.entries({ true: true, false: false, nil: null }));
const KEYWORDS = new Set(['block', 'break', 'continue', 'define', 'else', 'end', 'if', 'range', 'template', 'with']);

function parseTerm(context: Context): Operand {
  const { cursor } = context;
  const token = cursor.peek();
  const { kind, text, at } = token;
  if (cursor.accept('(')) return { kind: 'group', at, pipeline: cursor.nested(() => parsePipeline(context, ')')) };
  if (kind === 'mark' || kind === 'close' || KEYWORDS.has(text)) cursor.refuse('a value');
  cursor.take();
  if (kind === 'number') return numberOf(token);
  if (kind === 'string') return { kind: 'constant', at, value: stringOf(token) };
  if (kind === 'char') return { kind: 'constant', at, value: charOf(token) };
  if (kind === 'field') {
    const dot: Operand = { kind: 'dot', at };
    return text === '.' ? dot : { kind: 'fields', at, of: dot, names: [fromText(text.slice(1))] };
  }
  if (kind === 'variable') {
    context.budget.spend(context.variables.length * (0.25 + text.length / 256));
    return context.variables.includes(text) ? { kind, at, name: text } : fail(`${cite(text)} is not declared`, at);
  }
  const value = CONSTANTS.get(text);
  if (value !== undefined) return { kind: 'constant', at, value };
  // This fails if there is no such function, even in a branch that never runs.
  functionNamed(text, at);
  return { kind: 'function', at, name: text };
}

const isInert = ({ kind }: Operand): boolean => kind === 'constant' || kind === 'overflow' || kind === 'dot';

function parseOperand(context: Context): Operand {
  const { cursor } = context;
  const term = parseTerm(context);
  const names = [];
  while (cursor.peek().kind === 'field' && !cursor.peek().spaced && !cursor.sees('.')) {
    names.push(fromText(cursor.take().text.slice(1)));
  }
  if (names.length === 0) return term;
  if (isInert(term)) fail('a field cannot follow a constant or a lone dot', term.at);
  return { kind: 'fields', at: term.at, of: term, names };
}

function parseCommand(context: Context): Command {
  const { cursor } = context;
  const command: Command = { head: parseOperand(context), args: [] };
  while (!cursor.accept('|') && !cursor.sees('}}') && !cursor.sees(')')) {
    if (!cursor.peek().spaced) cursor.refuse('a space');
    command.args.push(parseOperand(context));
  }
  return command;
}

/** Parses a pipeline and the mark that ends it. Only `range` may set two variables. */
export function parsePipeline(context: Context, end: '}}' | ')', allowsPair = false): Pipeline {
  const { cursor } = context;
  const pipeline: Pipeline = { variables: [], assigns: false, commands: [] };
  const isVariable = (): boolean => cursor.peek().kind === 'variable';
  if (allowsPair && isVariable() && cursor.sees(',', 1)) {
    pipeline.variables.push(cursor.take().text);
    cursor.take();
    if (!isVariable()) cursor.refuse('a variable');
  }
  if (isVariable() && (cursor.sees(':=', 1) || cursor.sees('=', 1))) {
    pipeline.variables.push(cursor.take().text);
    pipeline.assigns = cursor.take().text === '=';
  }
  context.variables.push(...pipeline.variables);
  do {
    if (cursor.sees('}}') && end === ')') cursor.refuse('")"');
    const command = parseCommand(context);
    if (pipeline.commands.length > 0 && isInert(command.head)) fail('only a function can follow "|"', command.head.at);
    pipeline.commands.push(command);
  } while (!cursor.accept(end));
  return pipeline;
}
