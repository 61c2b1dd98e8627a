import { Fault } from '../../api/fault.ts';
import { checkKey, lineAt } from './mistake.ts';

const ASSIGNMENT = /[ \t]*(?:export[ \t]+)?([A-Za-z0-9._-]+)[ \t]*=[ \t]*/y;
const NOTHING = /[ \t]*(#[^\n]*)?(\n|$)/y;
const SINGLE_QUOTED = /'([^']*)'/y;
const BACKTICKED = /`([^`]*)`/y;
/** Some readers expand these, and some do not. */
const VARIABLE = /\\.|\$(\{[A-Za-z_]|[A-Za-z_]\w*)/gs;
const BARE = /[^\n]*/y;
/** A PEM block or wrapped base64. Without quotes it would end at its first line, and its last would pass for a key. */
const UNQUOTED_LINES =
  /-----BEGIN(?![^\n]*-----END)|[A-Za-z0-9+/]{60,76}\n(?![A-Z0-9]+=(\n|$))[A-Za-z0-9+/]{2,75}==?(\n|$)/y;
const ESCAPES: Partial<Record<string, string>> = { n: '\n', r: '\r', t: '\t', '"': '"', '\\': '\\', $: '$', '`': '`' };

/** The entries of a `.env` file. Nothing is expanded. An error gives the line, and never quotes it. */
export function parseEnvFile(text: string, name: string): [key: string, value: string][] {
  const entries = new Map<string, string>();
  let at = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match) at = pattern.lastIndex;
    return match;
  };
  const where = (): string => lineAt(name, text, at);
  const refuse = (cause: string): never => {
    throw new Fault('InvalidInput', `${where()}: ${cause}`);
  };

  function literal(written: string): string {
    for (const [, variable = ''] of written.matchAll(VARIABLE))
      if (variable.startsWith('{') || entries.has(variable))
        refuse('a value refers to a variable; write it out, or put it in single quotes to keep it as it is');
    return written;
  }

  function doubleQuoted(): string {
    let end = at + 1;
    while (end < text.length && text[end] !== '"') end += text[end] === '\\' ? 2 : 1;
    if (end >= text.length) refuse('a quote is never closed');
    const inner = literal(text.slice(at + 1, end));
    at = end + 1;
    return inner.replaceAll(/\\(.)/g, (whole, letter: string) => ESCAPES[letter] ?? whole);
  }

  /** The last line of base64 looks like a key with nothing, or with a second "=", after it. */
  function isPadded(key: string): boolean {
    const [, second] = /^(=?)(\n|$)/.exec(text.slice(at, at + 2)) ?? [];
    if (second === undefined || !/^[A-Za-z0-9]+$/.test(key) || (key.length + second.length) % 4 !== 3) return false;
    return second !== '' || (key.length > 16 && [/[a-z]/, /[A-Z]/, /\d/].every((kind) => kind.test(key)));
  }

  function value(): string {
    if (text[at] === '"') return doubleQuoted();
    if (text[at] === "'") return take(SINGLE_QUOTED)?.[1] ?? refuse('a quote is never closed');
    if (text[at] === '`') return take(BACKTICKED)?.[1] ?? refuse('a quote is never closed');
    if (/^\$['"]/.test(text.slice(at, at + 2))) refuse(`only a shell reads $${text[at + 1]}; use plain quotes`);
    UNQUOTED_LINES.lastIndex = at;
    if (UNQUOTED_LINES.test(text)) refuse('a value of several lines must be in quotes');
    // A "#" starts a comment only after a space, so one in a password stays.
    const spaced = text[at - 1] !== '=';
    BARE.lastIndex = at;
    const rest = BARE.exec(text)?.[0] ?? '';
    const comment = (spaced ? /(^|[ \t])#/ : /[ \t]#/).exec(rest);
    const bare = literal(rest.slice(0, comment?.index).trimEnd());
    if (/^[“”‘’].*[“”‘’]$/.test(bare)) refuse('a value is in curly quotes; use straight ones');
    if (/\\( |$)/.test(bare)) refuse('a backslash escapes a space or a line break only in a shell; use quotes');
    at += rest.length;
    return bare;
  }

  while (at < text.length) {
    if (take(NOTHING)) continue;
    const key = take(ASSIGNMENT)?.[1] ?? refuse('expected KEY=VALUE, with a key of letters, digits, ".", "_" and "-"');
    if (isPadded(key)) refuse('this is the end of a base64 value of several lines; put the value in quotes');
    if (entries.has(checkKey(key, where))) refuse(`the key "${key}" is there twice`);
    entries.set(key, value());
    if (!take(NOTHING)) refuse('there is text after the closing quote');
  }
  return [...entries];
}
