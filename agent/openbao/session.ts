import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import type { Answer, Member } from '../../platform/openbao/member.ts';

const Refusal = z.object({ errors: z.array(z.string()) }).catch({ errors: [] });

/** Requests to the active member with one token. */
export class Session {
  readonly #member: Member;
  readonly #token: string;

  constructor(member: Member, token: string) {
    this.#member = member;
    this.#token = token;
  }

  ask(method: string, path: string, body?: object): Promise<Answer> {
    return this.#member.ask(method, path, { token: this.#token, body });
  }

  /** The `data` of an answer, or nothing where the server has nothing. */
  async find<T>(method: string, path: string, schema: z.ZodType<T>, body?: object): Promise<T | undefined> {
    const answer = await this.ask(method, path, body);
    if (answer.status === 404 || answer.status === 204) return undefined;
    return this.#member.read(answer, z.object({ data: schema }), path).data;
  }

  /** For what is written in the manifest, which a refusal may therefore quote. */
  async write(path: string, body: object): Promise<void> {
    const { status, json } = await this.ask('POST', path, body);
    if (status < 300) return;
    const cause = Refusal.parse(json).errors.join('; ').replaceAll(/\s+/g, ' ').trim().slice(0, 400);
    const fix = status === 404 ? 'declare its mount' : 'correct spec.declared';
    throw new Fault('ApplyFailed', `the server refused ${path} (${status}: ${cause}); ${fix}`);
  }

  async writeSecret(path: string, body: object): Promise<void> {
    this.#member.read(await this.ask('POST', path, body), z.unknown(), path);
  }

  async delete(path: string): Promise<void> {
    await this.find('DELETE', path, z.unknown());
  }

  revoke(): Promise<void> {
    return this.writeSecret('auth/token/revoke-self', {});
  }
}
