import { describe, endingsOf, textOf, typedValue, valueOf } from './bytes.ts';
import { actions, badge, button, fill, h, VERBATIM } from './element.ts';
import { size } from './format.ts';
import { failure } from './notice.ts';

/** The API's limit for a whole secret. A larger file is not even read. */
const MAX_BYTES = 1024 * 1024;

/** One key in the editor. Its value changes only when someone types or picks a file, never by being shown. */
export class ValueField {
  readonly element: HTMLElement;
  readonly key = h('input', { class: 'mono', 'aria-label': 'Key', placeholder: 'key', ...VERBATIM });
  /** Settles once a picked file has been read. */
  settled = Promise.resolve();
  readonly #stored: string | undefined;
  readonly #place = h('div', { class: 'value' });
  readonly #problem = h('div', { class: 'problem' });
  readonly #undo = button('Undo', () => this.#hold(this.#stored ?? '').focus(), { class: 'quiet' });
  #value: string;
  /** The name of a file that was picked and not taken. The form must not be saved as if it had been. */
  #refusedFile: string | undefined;

  constructor(key: string, value: string | undefined, stored: string | undefined, remove: () => void) {
    this.key.value = key;
    this.#stored = stored;
    this.#value = value ?? '';
    const picker = h('input', { type: 'file', hidden: true });
    picker.addEventListener('change', () => {
      const file = picker.files?.[0];
      if (file) this.settled = this.#load(file).finally(() => (picker.value = ''));
    });
    const pick = button('From file', () => picker.click(), { class: 'quiet' });
    const buttons = actions(this.#undo, pick, button('Remove', remove, { class: 'quiet' }));
    this.element = h(
      'div',
      { class: 'field-row', role: 'group' },
      this.key,
      this.#place,
      buttons,
      picker,
      this.#problem,
    );

    const name = (): void => this.element.setAttribute('aria-label', this.key.value || 'New key');
    this.key.addEventListener('input', name);
    name();
    if (value === undefined) this.#open();
    else this.#hold(value);
  }

  get value(): string {
    return this.#value;
  }

  get refusedFile(): string | undefined {
    return this.#refusedFile;
  }

  #set(value: string): void {
    this.#refusedFile = undefined;
    this.#value = value;
    this.#undo.hidden = this.#stored === undefined || value === this.#stored;
    fill(this.#problem);
  }

  /** Keeps a value out of the document, and gives the button that opens it. */
  #hold(value: string, source?: string): HTMLElement {
    this.#set(value);
    const verb = this.#editable() === undefined ? 'Replace with text' : 'Show and edit';
    const open = button(verb, () => this.#open().focus(), { class: 'quiet' });
    const state = value === this.#stored ? badge('plain', 'Unchanged') : badge('warn', source ?? 'Changed');
    fill(this.#place, h('div', { class: 'held' }, state, h('span', { class: 'muted' }, describe(value)), open));
    return open;
  }

  /** Mixed line endings would not survive a textarea. */
  #editable(): string | undefined {
    const text = textOf(this.#value);
    return text !== undefined && endingsOf(text) !== 'mixed' ? text : undefined;
  }

  #open(): HTMLElement {
    const [text, held] = [this.#editable(), this.#value];
    const placeholder = text === undefined ? 'The value is kept until you type' : 'value';
    const area = h('textarea', { class: 'mono', rows: '1', 'aria-label': 'Value', placeholder, ...VERBATIM });
    const crlf = h('input', { type: 'checkbox', checked: endingsOf(text ?? '') === 'CRLF' });
    const endings = h('label', { class: 'check' }, crlf, 'CRLF line endings');
    const offerEndings = (): void => void (endings.hidden = !area.value.includes('\n'));
    const take = (): void => {
      this.#set(text === undefined && area.value === '' ? held : typedValue(area.value, crlf.checked));
      offerEndings();
    };
    area.value = text ?? '';
    area.addEventListener('input', take);
    crlf.addEventListener('change', take);
    // A textarea turns each line ending that it is given into LF.
    const insert = (event: Event, given = ''): void => {
      const own = (part: string): string => (crlf.checked ? part.replaceAll('\n', '\r\n') : part);
      const whole = own(area.value.slice(0, area.selectionStart)) + given + own(area.value.slice(area.selectionEnd));
      if (endingsOf(whole) !== 'mixed') return void (crlf.checked = endingsOf(whole) === 'CRLF');
      event.preventDefault();
      this.#hold(typedValue(whole, false), 'Pasted').focus();
    };
    area.addEventListener('paste', (event) => insert(event, event.clipboardData?.getData('text')));
    area.addEventListener('drop', (event) => insert(event, event.dataTransfer?.getData('text')));
    offerEndings();
    this.#set(this.#value);
    fill(this.#place, area, endings);
    return area;
  }

  async #load(file: File): Promise<void> {
    try {
      if (file.size > MAX_BYTES) throw new Error(`it has ${size(file.size)}, and a secret holds at most 1 MiB`);
      this.#hold(valueOf(new Uint8Array(await file.arrayBuffer())), file.name);
      if (this.key.value) return;
      this.key.value = file.name;
      this.key.dispatchEvent(new Event('input'));
    } catch (error) {
      this.#refusedFile = file.name;
      const dismiss = button('Go on without it', () => (this.#set(this.#value), this.key.focus()));
      fill(this.#problem, failure(`Could not use "${file.name}"`, error, dismiss));
    }
  }
}
