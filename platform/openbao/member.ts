import { isIPv6 } from 'node:net';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import type { ObjectName } from '../../api/names.ts';
import { OPENBAO_PORT, serviceHost } from '../../api/wire/openbao-names.ts';
import { VaultHealth } from '../../api/wire/vault.ts';
import { ExternalClient, RequestFailure } from '../http/external-client.ts';

const ANSWER_BYTES = 1024 * 1024;
const TIMEOUT_MS = 15_000;

const Health = VaultHealth.extend({ standby: z.boolean(), cluster_id: z.string().max(64).optional() });
export type Health = z.infer<typeof Health>;

interface Asking {
  body?: object;
  token?: string;
  timeoutMs?: number;
}

export interface Answer {
  status: number;
  json: unknown;
}

export const memberUrl = (ip: string): string => `https://${isIPv6(ip) ? `[${ip}]` : ip}:${OPENBAO_PORT}`;

/** One Pod of an OpenBaoServer. Nothing is sent before its certificate has chained to `ca`, and no redirect is followed. */
export class Member {
  readonly #ip: string;
  readonly #client: ExternalClient;

  constructor(server: ObjectName, ip: string, ca: string) {
    this.#ip = ip;
    // As a list, an empty `ca` trusts nobody. As a string it would mean the system's authorities.
    this.#client = new ExternalClient({ tls: { ca: [ca], servername: serviceHost(server), rejectUnauthorized: true } });
  }

  async ask(method: string, path: string, { body, token, timeoutMs = TIMEOUT_MS }: Asking = {}): Promise<Answer> {
    const signal = AbortSignal.timeout(timeoutMs);
    const request = { method, headers: { 'x-vault-token': token || undefined }, json: body, signal };
    try {
      const response = await this.#client.open(new URL(`${memberUrl(this.#ip)}/v1/${path}`), request);
      const { status, body: text } = await this.#client.read(response, signal, ANSWER_BYTES);
      return { status, json: text ? JSON.parse(text) : undefined };
    } catch (error) {
      if (!(error instanceof RequestFailure) || error.kind === 'tooLarge') throw this.#unusable(path);
      if (error.kind === 'certificate') {
        throw new Fault(
          'WrongCertificate',
          `the certificate at ${this.#ip} is not this server's (${error.code}), so nothing is sent there; if this lasts, delete the Pod`,
        );
      }
      const cause = error.kind === 'timeout' ? 'timed out' : error.code;
      throw new Fault(
        'ServerUnreachable',
        `${memberUrl(this.#ip)} does not answer (${cause}); see the Pod's log, and the namespace's NetworkPolicies`,
      );
    }
  }

  /** The body of an answer that must be a success. A refusal is not quoted, since it could repeat what was sent. */
  read<T>({ status, json }: Answer, schema: z.ZodType<T>, path: string): T {
    if (status >= 300) throw new Fault('ServerRefused', `${this.#ip} answered ${status} to ${path}; see the Pod's log`);
    const { success, data } = schema.safeParse(json);
    if (!success) throw this.#unusable(path);
    return data;
  }

  async call<T>(method: string, path: string, schema: z.ZodType<T>, asking?: Asking): Promise<T> {
    return this.read(await this.ask(method, path, asking), schema, path);
  }

  /** Its status is an error in most of the states that it reports. */
  async health(timeoutMs?: number): Promise<Health> {
    const { json } = await this.ask('GET', 'sys/health', { timeoutMs });
    return this.read({ status: 200, json }, Health, 'sys/health');
  }

  #unusable(path: string): Fault {
    return new Fault('ServerRefused', `the answer of ${this.#ip} to ${path} is not OpenBao's; check spec.image`);
  }
}
