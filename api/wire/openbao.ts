// The agent's calls for an OpenBaoServer. Shares, the root token and the CA's key cross them only sealed.
import * as z from 'zod';
import { Declared } from '../kinds/openbao-declared.ts';

export const AppRoleLogin = z.object({ roleId: z.string().min(1), secretId: z.string().min(1) });
export type AppRoleLogin = z.infer<typeof AppRoleLogin>;

const server = z.object({ namespace: z.string().min(1), name: z.string().min(1) });
const sealed = z.base64();
const recovery = z.array(z.string().max(2048)).max(16);
const ip = z.union([z.ipv4(), z.ipv6()]);
const Nothing = z.object({});

export const OPENBAO_CALLS = {
  /** Makes a server's CA, sealed. */
  openBaoPrepare: {
    input: z.object({ server, recovery, attempt: z.int().min(1).optional() }),
    output: z.object({ sealed, ca: z.string() }),
  },
  openBaoCertify: {
    input: z.object({ server, sealed, hosts: z.array(z.string()) }),
    output: z.object({ ca: z.string(), cert: z.string(), key: z.string() }),
  },
  openBaoInit: {
    input: z.object({ server, sealed, recovery, ip, shares: z.int(), threshold: z.int() }),
    output: z.object({ sealed }),
  },
  /** Repeats this agent's answer to `openBaoInit`, for a caller that never stored it. It needs no token. */
  openBaoCollect: { input: z.object({ server, sealed }), output: z.object({ sealed: sealed.optional() }) },
  /** With `leader`, a member that has no data joins that one first. */
  openBaoUnseal: { input: z.object({ server, sealed, ip, leader: ip.optional() }), output: Nothing },
  /** `logins` is by the name of an AppRole. */
  openBaoDeclare: {
    input: z.object({ server, sealed, ip, declared: Declared, logins: z.record(z.string(), AppRoleLogin) }),
    output: Nothing,
  },
  /** Proves that the envelope opens, and seals its content anew. */
  openBaoReseal: { input: z.object({ server, sealed, recovery }), output: z.object({ sealed }) },
};
export type OpenBaoCall = keyof typeof OPENBAO_CALLS;
