import type { Budget } from '../budget.ts';
import { fromText, toText } from '../bytes.ts';
import { cite, fail } from '../failure.ts';
import { Cursor } from './cursor.ts';
import { lex } from './lex.ts';
import { stringOf } from './literal.ts';
import { type Context, parsePipeline } from './pipeline.ts';
import type { Branch, Definitions, Statement } from './tree.ts';

type Scope = Context & { definitions: Definitions };

const isBlank = (body: Statement[]): boolean =>
  body.every((statement) => statement.kind === 'text' && !/\P{White_Space}/u.test(toText(statement.text)));

/** A blank definition gives way to any other, and two that are not blank conflict. */
function define({ definitions, budget }: Scope, name: string, body: Statement[], at: number): void {
  const earlier = definitions.get(name);
  for (const statement of earlier ?? []) budget.spend(statement.kind === 'text' ? 4 + statement.text.length / 4 : 1);
  if (!earlier || isBlank(earlier)) definitions.set(name, body);
  else if (!isBlank(body)) fail(`template ${cite(toText(name))} is defined twice`, at);
}

function parseName({ cursor }: Scope): string {
  return cursor.peek().kind === 'string' ? stringOf(cursor.take()) : cursor.refuse('a name in quotes');
}

function parseEnd({ cursor }: Scope): void {
  if (cursor.peek().kind === 'eof') cursor.refuse('{{ end }}');
  for (const text of ['{{', 'end', '}}']) cursor.expect(text);
}

/** Statements up to the next `else` or `end`, or the end of the text. */
function parseBody(scope: Scope, isTop = false): Statement[] {
  const { cursor } = scope;
  const body: Statement[] = [];
  while (cursor.peek().kind !== 'eof') {
    if (cursor.sees('{{') && (cursor.sees('end', 1) || cursor.sees('else', 1))) break;
    const { kind, text, at } = cursor.take();
    if (kind === 'text') body.push({ kind, at, text: fromText(text) });
    else if (isTop && cursor.accept('define')) {
      const name = parseName(scope);
      cursor.expect('}}');
      parseDefinition(scope, name, at);
    } else body.push(parseAction(scope));
  }
  return body;
}

function parseDefinition(scope: Scope, name: string, at: number): void {
  const body = scope.cursor.nested(() => parseBody({ ...scope, variables: ['$'], inRange: false }));
  parseEnd(scope);
  define(scope, name, body, at);
}

function parseBranch(scope: Scope, kind: Branch['kind'], at: number): Statement {
  const { cursor, variables } = scope;
  const declared = variables.length;
  const pipeline = parsePipeline(scope, '}}', kind === 'range');
  const body = parseBody(kind === 'range' ? { ...scope, inRange: true } : scope);
  let otherwise: Statement[] = [];
  const hasElse = cursor.sees('else', 1) && cursor.accept('{{') && cursor.accept('else');
  if (hasElse && kind !== 'range' && cursor.sees(kind)) otherwise = [parseAction(scope)];
  else {
    if (hasElse) {
      cursor.expect('}}');
      otherwise = parseBody(scope);
    }
    parseEnd(scope);
  }
  variables.length = declared;
  return { kind, at, pipeline, body, otherwise };
}

function parseAction(scope: Scope): Statement {
  const { cursor } = scope;
  const { text: word, at } = cursor.peek();
  switch (word) {
    case 'if':
    case 'with':
    case 'range':
      cursor.take();
      return cursor.nested(() => parseBranch(scope, word, at));
    case 'break':
    case 'continue':
      cursor.take();
      cursor.expect('}}');
      return scope.inRange ? { kind: word, at } : fail(`${word} is outside a range`, at);
    case 'template':
    case 'block': {
      cursor.take();
      const name = parseName(scope);
      const pipeline = word === 'template' && cursor.accept('}}') ? undefined : parsePipeline(scope, '}}');
      if (word === 'block') parseDefinition(scope, name, at);
      return { kind: 'template', at, name, pipeline };
    }
    default:
      return { kind: 'action', at, pipeline: parsePipeline(scope, '}}') };
  }
}

/** Parses `source`, which becomes the definition of `name`. */
export function parse(name: string, source: string, budget: Budget): Definitions {
  const cursor = new Cursor(lex(source, budget), source.length);
  const scope: Scope = { cursor, budget, variables: ['$'], inRange: false, definitions: new Map() };
  const body = parseBody(scope, true);
  if (cursor.accept('{{')) fail(`${cursor.peek().text} has no block to belong to`, cursor.peek().at);
  define(scope, name, body, 0);
  return scope.definitions;
}
