import { createHash, randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import { keyOf, type ObjectName } from '../../api/names.ts';
import type { Handlers, In } from '../../api/wire/agent.ts';
import type { OpenBaoCall } from '../../api/wire/openbao.ts';
import { caSubject } from '../../api/wire/openbao-names.ts';
import { certify } from '../../platform/http/certificate.ts';
import { Member } from '../../platform/openbao/member.ts';
import type { Keyring } from '../envelope/keyring.ts';
import { type Bundle, initOf, openBundle, sealBundle } from './bundle.ts';
import { declare } from './declare.ts';
import { operatorSession } from './operator.ts';
import { unsealMember } from './unseal.ts';

/** Giving up on `sys/init` throws away the only copy of the shares, so it is waited for far longer than it takes. */
const INIT_MS = 300_000;
const Initialised = z.object({ keys_base64: z.array(z.string()).min(1), root_token: z.string() });

type Envelope = In<'openBaoCollect'>;
const attemptOf = ({ server, sealed }: Envelope): string =>
  createHash('sha256')
    .update(`${keyOf(server)} ${sealed}`)
    .digest('hex');

/** The calls behind an OpenBaoServer. Only here are its shares ever in clear. They are sealed to `identities`. */
export function openBaoCalls(
  keyringOf: () => Promise<{ identities: string[]; openers: Keyring['openers'] }>,
  tokenRecipients: () => string[],
): Handlers<OpenBaoCall> {
  /** What each `sys/init` gave, sealed. It is shown once, and the caller may have crashed while it waited. */
  const answers = new LRUCache<string, Promise<string>>({ max: 1024 });

  const open = async ({ server, sealed }: Envelope): Promise<Bundle> =>
    openBundle(sealed, server, await (await keyringOf()).openers());

  /** Seals it, and sees that the token opens it again. */
  async function proven(
    bundle: Bundle,
    server: ObjectName,
    recovery: string[],
  ): Promise<{ sealed: string; recipients: string[] }> {
    const { identities } = await keyringOf();
    if (identities.length === 0)
      throw new Fault('NoToken', 'the pool has no key to seal shares to yet; it needs a token that can do ECDH');
    const recipients = [...identities, ...tokenRecipients(), ...recovery];
    const sealed = await sealBundle(bundle, server, recipients);
    await open({ server, sealed });
    return { sealed, recipients };
  }

  async function initialise(input: In<'openBaoInit'>): Promise<string> {
    const { server, recovery, ip, shares, threshold } = input;
    const bundle = await open(input);
    const { recipients } = await proven(bundle, server, recovery);
    const member = new Member(server, ip, bundle.ca.cert);
    const reply = await member.ask('PUT', 'sys/init', {
      body: { secret_shares: shares, secret_threshold: threshold },
      timeoutMs: INIT_MS,
    });
    // Raft's first record is written seconds before the keys are, and a server that has it is never initialised.
    if (reply.status === 400 && !(await member.health()).initialized) {
      throw new Fault(
        'InitRefused',
        'the first member has no keys and refuses to make any, as after a crash during initialisation; see its log, and delete its PersistentVolumeClaim and the Pod to start again',
      );
    }
    const answer = member.read(reply, Initialised, 'sys/init');
    // From here on nothing needs the token, which could be pulled out at any moment.
    const init = { shares: answer.keys_base64, threshold, rootToken: answer.root_token };
    return sealBundle({ ...bundle, init }, server, recipients);
  }

  return {
    async openBaoPrepare({ server, recovery, attempt }) {
      const { cert, key } = await certify({ subject: caSubject(randomUUID(), attempt) });
      const operator = { roleId: randomUUID(), secretId: randomUUID() };
      return { sealed: (await proven({ format: 1, ca: { cert, key }, operator }, server, recovery)).sealed, ca: cert };
    },
    async openBaoCertify(input) {
      const { ca } = await open(input);
      const { cert, key } = await certify({ subject: 'CN=openbao', hosts: input.hosts, issuer: ca });
      return { ca: ca.cert, cert, key };
    },
    async openBaoInit(input) {
      const attempt = attemptOf(input);
      const answer = answers.get(attempt) ?? initialise(input);
      answers.set(attempt, answer);
      answer.catch(() => answers.delete(attempt));
      return { sealed: await answer };
    },
    openBaoCollect: async (input) => ({ sealed: await answers.get(attemptOf(input))?.catch(() => undefined) }),
    async openBaoUnseal(input) {
      await unsealMember(await open(input), input.server, input.ip, input.leader);
      return {};
    },
    async openBaoDeclare(input) {
      const { server, ip, declared, logins } = input;
      const bundle = await open(input);
      const member = new Member(server, ip, bundle.ca.cert);
      const session = await operatorSession(member, initOf(bundle, server).rootToken, bundle.operator);
      try {
        await declare(session, declared, server.namespace, new Map(Object.entries(logins)));
      } finally {
        // Failing that, it expires in minutes.
        await session.revoke().catch(() => undefined);
      }
      return {};
    },
    async openBaoReseal(input) {
      const bundle = await open(input);
      initOf(bundle, input.server);
      return { sealed: (await proven(bundle, input.server, input.recovery)).sealed };
    },
  };
}
