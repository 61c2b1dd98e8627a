// What is wrong in a file of any format. A message gives the line, and never quotes it.
import { Fault } from '../../api/fault.ts';
import { Key } from '../../api/secret.ts';

export const MAX_DEPTH = 64;

export const lineAt = (name: string, text: string, offset: number): string =>
  `${name}, line ${text.slice(0, offset).split('\n').length}`;

export function checkDepth(depth: number, name: string): void {
  if (depth <= MAX_DEPTH) return;
  throw new Fault(
    'InvalidInput',
    `${name} is nested over ${MAX_DEPTH} deep; to store it whole, use --from-file KEY=FILE`,
  );
}

/** A wrong key is not quoted: it is often a value that lacks the space after its colon. */
export function checkKey(key: string, where: () => string): string {
  const [issue] = Key.safeParse(key).error?.issues ?? [];
  if (issue) throw new Fault('InvalidInput', `${where()}: ${issue.message}`);
  return key;
}

/** SOPS writes a value in this form in each of its formats. */
export function refuseCiphertext(text: string, name: string): string {
  const offset = text.indexOf('ENC[AES256_GCM,data:');
  if (offset < 0) return text;
  throw new Fault(
    'InvalidInput',
    `${lineAt(name, text, offset)}: a value is still encrypted with SOPS; give the output of \`sops decrypt\``,
  );
}

/** An escape such as `\ud800` has no bytes in UTF-8, and would be stored as U+FFFD. */
export function checkText(text: string, where: () => string): string {
  if (/\p{Surrogate}/u.test(text))
    throw new Fault('InvalidInput', `${where()}: an escape is half of a surrogate pair; complete it, or remove it`);
  return text;
}
