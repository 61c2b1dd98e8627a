import { type Child, form, h, muted, VERBATIM } from './element.ts';
import { failure } from './notice.ts';
import { exchange, type Session } from './session.ts';

export function signInPage(signedIn: (session: Session) => void, why?: Child): { element: HTMLElement; focus(): void } {
  const token = h('input', { type: 'password', required: true, 'aria-describedby': 'token-help', ...VERBATIM });
  const submit = h('button', { class: 'primary' }, 'Sign in');
  const notices = h('div', { class: 'notices' }, why);

  async function signIn(): Promise<void> {
    submit.disabled = true;
    try {
      // A terminal may have wrapped the line.
      signedIn(await exchange(token.value.replaceAll(/\s/g, '')));
      token.value = '';
    } catch (error) {
      notices.replaceChildren(failure('Could not sign in', error));
      token.select();
    } finally {
      submit.disabled = false;
    }
  }

  const card = form(
    { class: 'card' },
    signIn,
    h('h1', {}, h('img', { src: 'icon.svg', alt: '' }), 'hsm-secrets'),
    notices,
    h('label', {}, 'ServiceAccount token', token),
    submit,
    h(
      'div',
      { id: 'token-help' },
      muted('To sign in under your own name, with nothing to paste:'),
      h('pre', {}, 'kubectl hsm web'),
    ),
  );
  return { element: h('main', { class: 'sign-in' }, card), focus: () => token.focus() };
}
