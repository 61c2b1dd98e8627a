import { Composer, CST, type ErrorCode, isScalar, Lexer, type ParsedNode, Parser } from 'yaml';
import { Fault } from '../../api/fault.ts';
import { checkDepth, lineAt } from './mistake.ts';

/** Each takes some hundreds of bytes of memory. A Secret, as kubectl prints it, has about a hundred. */
export const MAX_LEXEMES = 750_000;
/** Every later document copies these directives, so each counts as many. */
const TAG_DIRECTIVE_WEIGHT = 10_000;

/** The lines of a scalar take as much room as lexemes do. */
function weightOf(lexeme: string): number {
  let weight = lexeme.startsWith('%TAG') ? TAG_DIRECTIVE_WEIGHT : 1;
  for (let at = lexeme.indexOf('\n', 1); at > 0; at = lexeme.indexOf('\n', at + 1)) weight++;
  return weight;
}

function refuse(name: string, text: string, offset: number, code: ErrorCode): never {
  const kind = code.toLowerCase().replaceAll('_', ' ');
  throw new Fault('InvalidInput', `${lineAt(name, text, offset)}: not valid YAML (${kind})`);
}

/** Depth is checked here because composing recurses without a bound, and a full stack can abort the process. */
function* tokensIn(text: string, name: string): Generator<CST.Token> {
  const parser = new Parser();
  let [count, previous] = [0, ''];
  for (const lexeme of new Lexer().lex(text)) {
    count += weightOf(lexeme);
    if (count > MAX_LEXEMES)
      throw new Fault('InvalidInput', `${name} is too much YAML to read at once; split it into several files`);
    // One quoted string can hold millions of bad escapes, and composing would keep an Error for each.
    if (lexeme.startsWith('"') && previous !== CST.SCALAR) {
      const token = { type: 'double-quoted-scalar', offset: parser.offset, indent: 0, source: lexeme } as const;
      CST.resolveAsScalar(token, true, (offset, code) => code === 'BAD_DQ_ESCAPE' && refuse(name, text, offset, code));
    }
    previous = lexeme;
    yield* parser.next(lexeme);
    // The stack also holds the document and a scalar.
    checkDepth(parser.stack.length - 2, name);
  }
  yield* parser.end();
}

/** The documents that are not empty. An error gives the line and the kind of mistake, and never quotes the file. */
export function documentsIn(text: string, name: string, schema: 'core' | 'failsafe'): ParsedNode[] {
  // The library's checks for repeated keys, in maps and in `!!omap`, take quadratic time.
  const composer = new Composer({ schema, uniqueKeys: false, resolveKnownTags: false, customTags: ['binary'] });
  const roots: ParsedNode[] = [];
  // It keeps an Error for each mistake, and a million stack traces would fill the memory.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    for (const { contents, errors } of composer.compose(tokensIn(text, name), true, text.length)) {
      if (errors[0]) refuse(name, text, errors[0].pos[0], errors[0].code);
      if (contents && !(isScalar(contents) && !contents.source)) roots.push(contents);
    }
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
  return roots;
}
