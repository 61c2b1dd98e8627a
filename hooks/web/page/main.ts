import { withdrawQuestions } from './confirm.ts';
import { Console } from './console.ts';
import { fill, h } from './element.ts';
import { announcements, failure, notice } from './notice.ts';
import { takeCode } from './place.ts';
import { isRefusal, Refusal, type Request, request } from './request.ts';
import { exchange, recall, remember, type Session } from './session.ts';
import { signInPage } from './sign-in.ts';

const POLL_MS = 10_000;

const root = h('div');
let session: Session | undefined;
/** It outlives an expired session, out of the document, so that an unsaved form is still there after signing in. */
let view: Console | undefined;

async function send<T>(wanted: Request): Promise<T> {
  const used = session;
  try {
    if (!used) throw new Refusal('Unauthenticated', 'the session has ended');
    return (await request<{ data: T }>({ ...wanted, bearer: used.bearer }, 'data')).reply.data;
  } catch (error) {
    if (!isRefusal(error, 'Unauthenticated')) throw error;
    if (used && used === session) expire();
    throw new Refusal('Unauthenticated', 'the session had ended; try again');
  }
}

function begin(started: Session): void {
  session = started;
  remember(started);
  if (view?.account !== started.account) view = new Console(send, started.account, signOut);
  fill(root, view.element);
  void view.enter();
}

function end(why?: HTMLElement): void {
  session = undefined;
  remember(undefined);
  withdrawQuestions();
  const page = signInPage(begin, why);
  fill(root, page.element);
  page.focus();
}

function signOut(): void {
  view = undefined;
  history.replaceState(null, '', location.pathname);
  fill(announcements);
  end();
}

function expire(): void {
  const next = view?.workspace?.unsaved
    ? `Sign in as ${view.account} to get back to your unsaved changes.`
    : 'Sign in again.';
  end(notice('warn', 'Your session has ended', next));
}

/** Goes by the clock, since a timer stands still while a laptop sleeps. */
function tick(): void {
  if (!session) return;
  if (Date.now() >= session.endsAt) expire();
  else if (!document.hidden) view?.workspace?.poll();
}

setInterval(tick, POLL_MS);
document.addEventListener('visibilitychange', tick);
addEventListener('popstate', () => {
  // A link that is pasted into an open tab changes only the fragment.
  const given = takeCode();
  if (given) useLink(given);
  else if (session) void view?.followAddress();
});
addEventListener('beforeunload', (event) => {
  if (view?.workspace?.unsaved) event.preventDefault();
});
addEventListener('keydown', (event) => {
  const typing = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
  if (event.key !== '/' || typing || event.ctrlKey || event.metaKey || !session) return;
  event.preventDefault();
  view?.workspace?.list.search.select();
});

function useLink(code: string): void {
  exchange(code).then(begin, (error: unknown) => (session ? undefined : end(failure('Could not sign in', error))));
}

history.scrollRestoration = 'manual';
document.body.append(root, announcements);
const [stored, code] = [recall(), takeCode()];
if (code) useLink(code);
else if (!stored) end();
else if (Date.now() < stored.endsAt) begin(stored);
else expire();
