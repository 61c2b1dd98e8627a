import type { ReplyOf } from './replies.ts';
import { request } from './request.ts';

const STORED_AS = 'hsm-secrets.session';

export interface Session {
  bearer: string;
  account: string;
  /** By this browser's clock. */
  endsAt: number;
}

/** A ServiceAccount's token, or the code in a link from `kubectl hsm web`, is sent once and kept nowhere. */
export async function exchange(accountToken: string): Promise<Session> {
  const body = { k8s_token: accountToken };
  const { reply, headers } = await request<ReplyOf<'signIn'>>({ method: 'POST', route: '/auth/token', body }, 'token');
  // The two clocks may differ, so only the lifetime is taken from the server.
  const lifetime = Date.parse(reply.expires_at) - (Date.parse(headers.get('date') ?? '') || Date.now());
  return {
    bearer: reply.token,
    account: reply.user.replace(/^system:serviceaccount:(.*):/, '$1/'),
    endsAt: Date.now() + lifetime,
  };
}

export function remember(session: Session | undefined): void {
  try {
    if (session) sessionStorage.setItem(STORED_AS, JSON.stringify(session));
    else sessionStorage.removeItem(STORED_AS);
  } catch {
    // Where a browser blocks storage, the session lasts until the page is reloaded.
  }
}

export function recall(): Session | undefined {
  try {
    return JSON.parse(sessionStorage.getItem(STORED_AS) ?? 'null') ?? undefined;
  } catch {
    return undefined;
  }
}
