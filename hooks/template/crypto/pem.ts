import { type Bytes, toBuffer } from '../bytes.ts';
import { fromBase64 } from '../codecs/radix.ts';

interface Block {
  type: Bytes;
  /** Lines such as `Proc-Type: 4,ENCRYPTED`. */
  headers: Bytes[];
  content: Buffer;
}

/** The well-formed blocks, and whether any text follows the last of them. */
export function readPem(text: Bytes): { blocks: Block[]; hasRest: boolean } {
  const blocks: Block[] = [];
  let open: { type: Bytes; headers: Bytes[]; digits: Bytes } | undefined;
  let hasRest = false;
  for (const line of text.split('\n').map((each) => each.trimEnd())) {
    hasRest ||= line !== '';
    if (line.startsWith('-----BEGIN ') && line.endsWith('-----'))
      open = { type: line.slice(11, -5), headers: [], digits: '' };
    else if (!open) continue;
    else if (line.startsWith('-----END ')) {
      const content = fromBase64(open.digits);
      if (line === `-----END ${open.type}-----` && typeof content === 'string') {
        blocks.push({ type: open.type, headers: open.headers, content: toBuffer(content) });
        hasRest = false;
      }
      open = undefined;
    } else if (open.digits === '' && line.includes(':')) open.headers.push(line);
    else open.digits += line.replace(/[ \t]+/g, '');
  }
  return { blocks, hasRest };
}

export function writePem(type: Bytes, content: Buffer, headers: Bytes[] = []): Bytes {
  const preamble = headers.length > 0 ? `${headers.join('\n')}\n\n` : '';
  const body = content.toString('base64').replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ${type}-----\n${preamble}${body}-----END ${type}-----\n`;
}
