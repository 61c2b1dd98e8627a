import type { Decrypter, Identity } from 'age-encryption';
import type * as z from 'zod';
import { Fault, parseJson } from '../api/fault.ts';
import { flawOf } from './recipients.ts';

export type Purpose = 'identity' | 'identities' | 'backup' | 'value' | 'shares' | 'kek';

/** What envelopes are opened with: private age keys, and keys on a token. */
export type Openers = (string | Identity)[];

/** Loaded on first use: it takes about 10 MiB, and reading and writing secrets never needs it. */
export const age = (): Promise<typeof import('age-encryption')> => import('age-encryption');

/** Every plaintext starts with this line, so that an envelope made for one use cannot be opened for another. */
function firstLine(purpose: Purpose, scope: string): Buffer {
  if (scope.includes('\n')) throw new Fault('InvalidInput', "an envelope's scope cannot hold a line break");
  return Buffer.from(`hsm-secrets/1 ${purpose} ${scope}\n`);
}

const POOL_SCOPE = 'pool';
/** Opening costs a key agreement for each recipient, before anything is authenticated. */
export const MAX_RECIPIENTS = 256;
export const MAX_HEADER_BYTES = 1024 * 1024;

/** What a message calls an envelope. */
const nounOf = (purpose: Purpose): string => (purpose === 'shares' ? 'envelope' : purpose);

function checkRecipients(purpose: Purpose, count: number): void {
  if (count > MAX_RECIPIENTS)
    throw new Fault('InvalidInput', `the ${nounOf(purpose)} has more than ${MAX_RECIPIENTS} recipients`);
}

const damaged = (purpose: Purpose): Fault =>
  new Fault('InvalidInput', `the ${nounOf(purpose)} is not an age file, or is cut short or altered`);

/** age reads a header of any size. Gives its length. */
function checkHeader(purpose: Purpose, file: Uint8Array): number {
  const start = Buffer.from(file.subarray(0, MAX_HEADER_BYTES));
  const end = start.indexOf('\n--- ');
  if (end < 0 || !start.includes('\n', end + 1)) throw damaged(purpose);
  checkRecipients(purpose, start.toString('latin1', 0, end).split('\n-> ').length - 1);
  return start.indexOf('\n', end + 1) + 1;
}

/** An intact envelope that none of the given identities opens. */
export class OtherKeys extends Fault {}

function openingFault(purpose: Purpose, error: unknown): Fault {
  if (error instanceof Fault) return error;
  return error instanceof Error && error.message.startsWith('no identity matched')
    ? new OtherKeys('InvalidInput', `the ${nounOf(purpose)} was sealed to other keys than these`)
    : damaged(purpose);
}

export async function seal(
  purpose: Purpose,
  content: string | Buffer,
  recipients: string[],
  scope = POOL_SCOPE,
): Promise<Buffer> {
  // age would make such a file, and nobody could ever open it.
  if (recipients.length === 0) throw new Fault('InvalidInput', `the ${purpose} has no recipient to be sealed to`);
  checkRecipients(purpose, new Set(recipients).size);
  const flaw = recipients.map(flawOf).find(Boolean);
  if (flaw) throw new Fault('InvalidInput', `a recipient ${flaw}`);
  const plaintext = Buffer.concat([firstLine(purpose, scope), Buffer.from(content)]);
  const encrypter = new (await age()).Encrypter();
  try {
    for (const recipient of new Set(recipients)) encrypter.addRecipient(recipient);
    return Buffer.from(await encrypter.encrypt(plaintext));
  } catch {
    // What was given is not quoted: it could be a private key.
    throw new Fault('InvalidInput', 'a recipient is not a public age key; make another with `age-keygen`');
  }
}

async function decrypterOf(identities: Openers): Promise<Decrypter> {
  const decrypter = new (await age()).Decrypter();
  try {
    for (const identity of new Set(identities)) decrypter.addIdentity(identity);
  } catch {
    throw new Fault('InvalidInput', 'an identity is not an age key');
  }
  return decrypter;
}

async function decrypt(purpose: Purpose, file: Uint8Array, identities: Openers): Promise<Buffer> {
  const decrypter = await decrypterOf(identities);
  checkHeader(purpose, file);
  try {
    return Buffer.from(await decrypter.decrypt(file));
  } catch (error) {
    throw openingFault(purpose, error);
  }
}

/** The same envelope, with whatever scope it has, for other recipients. */
export async function reseal(
  purpose: Purpose,
  file: Uint8Array,
  identities: Openers,
  recipients: string[],
): Promise<Buffer> {
  const plaintext = await decrypt(purpose, file, identities);
  const line = plaintext.subarray(0, plaintext.indexOf('\n') + 1);
  const scope = line.toString().slice(firstLine(purpose, '').length - 1, -1);
  if (!line.equals(firstLine(purpose, scope))) throw new Fault('InvalidInput', `the file is not a sealed ${purpose}`);
  return seal(purpose, plaintext.subarray(line.length), recipients, scope);
}

/** The content, if the whole envelope is intact. It is nothing unless it has this purpose and one of these scopes. */
export async function openFor(
  purpose: Purpose,
  file: Uint8Array,
  identities: Openers,
  scopes: string[],
): Promise<Buffer | undefined> {
  const plaintext = await decrypt(purpose, file, identities);
  const line = scopes
    .map((scope) => firstLine(purpose, scope))
    .find((each) => plaintext.subarray(0, each.length).equals(each));
  return line && plaintext.subarray(line.length);
}

/** After the header: age's nonce, a whole chunk with its tag, and one byte to show that the chunk is not the last. */
const FIRST_CHUNK_BYTES = 16 + 64 * 1024 + 16 + 1;

/** As much of an envelope as `fileKeyOf` needs. */
export const startOf = (purpose: Purpose, file: Buffer): Buffer =>
  file.subarray(0, checkHeader(purpose, file) + FIRST_CHUNK_BYTES);

export const openerOf = (fileKey: Uint8Array): Identity => ({ unwrapFileKey: () => fileKey });

/** The key of this one envelope, if its first chunk is intact and has this purpose. */
export async function fileKeyOf(purpose: Purpose, start: Buffer, identities: Openers): Promise<Uint8Array | undefined> {
  const decrypter = await decrypterOf(identities);
  const headerBytes = checkHeader(purpose, start);
  const line = firstLine(purpose, POOL_SCOPE);
  try {
    const key = await decrypter.decryptHeader(start.subarray(0, headerBytes));
    // The stream of a longer file is left open, or age would take its first chunk for a file that was cut short.
    const stream = new ReadableStream<Uint8Array>({
      start(controller) {
        controller.enqueue(start.subarray(0, headerBytes + FIRST_CHUNK_BYTES));
        if (start.length < headerBytes + FIRST_CHUNK_BYTES) controller.close();
      },
    });
    const { value } = await (await (await decrypterOf([openerOf(key)])).decrypt(stream)).getReader().read();
    return value && line.equals(value.subarray(0, line.length)) ? key : undefined;
  } catch (error) {
    throw openingFault(purpose, error);
  }
}

export async function unseal(
  purpose: Purpose,
  file: Uint8Array,
  identities: Openers,
  scope = POOL_SCOPE,
): Promise<string> {
  const content = await openFor(purpose, file, identities, [scope]);
  if (!content) throw new Fault('InvalidInput', `the file is not a ${purpose} that this release can read`);
  return content.toString();
}

/** Whether JSON has more than `most` members and items, at any depth. Text that has commas counts as several. */
export function hasMoreValues(json: string, most: number): boolean {
  const starts = /[,[{]/g;
  for (let count = 0; count <= most; count++) if (!starts.test(json)) return false;
  return true;
}

/** Anyone who knows a recipient can seal any content, and a value of three bytes takes twenty times that in memory. */
export function parseContent<T>(schema: z.ZodType<T>, json: string, what: string, mostValues: number): T {
  if (hasMoreValues(json, mostValues)) throw new Fault('InvalidInput', `${what}: more than ${mostValues} JSON values`);
  return parseJson(schema, json, what);
}
