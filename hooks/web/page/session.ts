import type { ReplyOf } from './replies.ts';
import { request } from './request.ts';

const STORED_AS = 'hsm-secrets.session';

export interface Session {
  bearer: string;
  account: string;
  /** By this browser's clock. */
  endsAt: number;
}

function accountOf(bearer: string): string {
  const payload = (bearer.split('.')[1] ?? '').replaceAll('-', '+').replaceAll('_', '/');
  const { sub = '' }: { sub?: string } = JSON.parse(atob(payload));
  return sub.split(':').slice(2).join('/');
}

/** The ServiceAccount's own token is sent once and kept nowhere. */
export async function exchange(accountToken: string): Promise<Session> {
  const body = { k8s_token: accountToken };
  const { reply, headers } = await request<ReplyOf<'signIn'>>({ method: 'POST', route: '/auth/token', body }, 'token');
  // The two clocks may differ, so only the lifetime is taken from the server.
  const lifetime = Date.parse(reply.expires_at) - (Date.parse(headers.get('date') ?? '') || Date.now());
  return { bearer: reply.token, account: accountOf(reply.token), endsAt: Date.now() + lifetime };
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
