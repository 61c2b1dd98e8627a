import { type Bytes, toBuffer } from '../bytes.ts';
import { fromBase64 } from '../codecs/radix.ts';
import { fail } from '../failure.ts';

interface Block {
  type: Bytes;
  /** Lines such as `Proc-Type: 4,ENCRYPTED`. */
  headers: Bytes[];
  content: Buffer;
}

const BOUNDARY = /-----(BEGIN|END) ([A-Za-z0-9 #.]{1,64})-----/g;
/** What is left of a boundary that an editor or a paste has damaged. */
const BROKEN_BOUNDARY = /-----\s?(BEGIN|END)|(BEGIN|END) [A-Z0-9 ]{0,32}(CERTIFICATE|KEY)/;

function blockOf(type: Bytes, body: Bytes): Block | undefined {
  const lines = body.split(/[\r\n]+/).map((line) => line.trim());
  const isHeader = (line: Bytes): boolean => line.includes(':');
  const digits = lines.filter((line) => !isHeader(line));
  const content = fromBase64(digits.join('').replace(/[ \t]+/g, ''));
  if (typeof content !== 'string' || content === '') return undefined;
  return { type, headers: lines.filter(isHeader), content: toBuffer(content) };
}

/** Every block, and whether any text follows the last. Text between blocks is a comment, and a damaged block is an error. */
export function readPem(text: Bytes): { blocks: Block[]; hasRest: boolean } {
  const blocks: Block[] = [];
  const damaged = (): never => fail(`PEM block ${blocks.length + 1} is damaged or cut short`);
  let [open, end]: [Bytes | undefined, number] = [undefined, 0];
  for (const { 0: boundary, 1: side, 2: type = '', index } of text.matchAll(BOUNDARY)) {
    const before = text.slice(end, index);
    if (side === 'BEGIN' ? open !== undefined || BROKEN_BOUNDARY.test(before) : open !== type) damaged();
    if (side === 'END') blocks.push(blockOf(type, before) ?? damaged());
    [open, end] = [side === 'BEGIN' ? type : undefined, index + boundary.length];
  }
  if (open !== undefined || BROKEN_BOUNDARY.test(text.slice(end))) damaged();
  return { blocks, hasRest: text.slice(end).trim() !== '' };
}

/** Fails if the text has certificates in a form that would be passed over. */
export function certificateBlocks(text: Bytes): Block[] {
  const { blocks } = readPem(text);
  if (blocks.some(({ type }) => /^(.+ CERTIFICATE|PKCS ?#?7.*|CMS)$/i.test(type)))
    fail('a PEM block holds certificates in another form; convert it with `openssl x509` or `openssl pkcs7`');
  const found = blocks.filter(({ type }) => type.toUpperCase() === 'CERTIFICATE');
  return found.length > 0 ? found : fail('the text holds no PEM certificate');
}

export function writePem(type: Bytes, content: Buffer, headers: Bytes[] = []): Bytes {
  const preamble = headers.length > 0 ? `${headers.join('\n')}\n\n` : '';
  const body = content.toString('base64').replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ${type}-----\n${preamble}${body}-----END ${type}-----\n`;
}
