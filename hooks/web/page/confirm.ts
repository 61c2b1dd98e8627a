import { actions, button, type Child, form, h, VERBATIM } from './element.ts';

interface Question {
  title: string;
  body: Child[];
  action: string;
  danger?: boolean;
  /** What must be typed before the action is offered. */
  phrase?: string;
}

/** Asks in a modal dialog, which keeps the focus inside and gives it back. */
export function confirmed({ title, body, action, danger, phrase }: Question): Promise<boolean> {
  const dialog = h('dialog', { 'aria-labelledby': 'question', 'aria-describedby': 'consequence' });
  const accept = h('button', { class: danger ? 'primary danger' : 'primary', disabled: phrase !== undefined }, action);
  const typed = h('input', { class: 'mono', ...VERBATIM });
  typed.addEventListener('input', () => (accept.disabled = typed.value !== phrase));
  dialog.append(
    form(
      {},
      () => dialog.close('yes'),
      h('h2', { id: 'question' }, title),
      h('div', { id: 'consequence' }, ...body),
      phrase !== undefined && h('label', {}, h('span', {}, 'Type ', h('code', {}, phrase), ' to confirm'), typed),
      actions(
        button('Cancel', () => dialog.close()),
        accept,
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => {
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    });
  });
}

export function withdrawQuestions(): void {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}
