import { bytesOf, describe, textOf } from './bytes.ts';
import { actions, button, fill, h } from './element.ts';
import { announce, failure } from './notice.ts';

function download(key: string, value: string): void {
  const href = URL.createObjectURL(new Blob([bytesOf(value)], { type: 'application/octet-stream' }));
  h('a', { href, download: key }).click();
  // The click has resolved the URL already, so the bytes need not stay reachable.
  URL.revokeObjectURL(href);
}

/** One key of a secret. Its value is in the document only while it is revealed. */
export function valueRow(key: string, value: string): HTMLElement {
  const text = textOf(value);
  const place = h('div', { class: 'value' });
  const problem = h('div', { class: 'problem' });
  const labelled = (verb: string): Record<string, string> => ({ class: 'quiet', 'aria-label': `${verb} ${key}` });
  let revealed = false;

  function show(reveal: boolean): void {
    revealed = reveal;
    toggle.textContent = reveal ? 'Hide' : 'Reveal';
    toggle.ariaLabel = `${toggle.textContent} ${key}`;
    const about = h('span', { class: 'muted' }, describe(value), reveal && text === undefined && ', shown in base64');
    const shown = reveal
      ? h('pre', { translate: 'no', tabindex: '0', role: 'group', 'aria-label': `Value of ${key}` }, text ?? value)
      : h('span', { class: 'mask', 'aria-hidden': 'true' }, '••••••••');
    fill(place, shown, about);
  }

  async function copy(): Promise<void> {
    try {
      if (!isSecureContext)
        throw new Error('a browser allows it only on localhost or over HTTPS; reveal or download it');
      await navigator.clipboard.writeText(text ?? value);
      fill(problem);
      announce(text === undefined ? `Copied ${key} in base64` : `Copied ${key}`);
    } catch (error) {
      fill(problem, failure(`Could not copy "${key}"`, error));
    }
  }

  const toggle = button('Reveal', () => show(!revealed), { class: 'quiet toggle' });
  show(false);
  const buttons = actions(
    toggle,
    button('Copy', copy, labelled('Copy')),
    button('Download', () => download(key, value), labelled('Download')),
  );
  return h('li', { class: 'value-row' }, h('span', { class: 'key mono' }, key), place, buttons, problem);
}
