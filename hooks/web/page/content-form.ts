import { actions, button, h, section, VERBATIM } from './element.ts';
import type { Content } from './replies.ts';
import { ValueField } from './value-field.ts';

type Entry = [name: string, value: string];

/** A control drops or rewrites line breaks, so the text is read from it only once it has been changed. */
function bind(control: HTMLInputElement | HTMLTextAreaElement, original: string): () => string {
  control.value = original;
  const shown = control.value;
  return () => (control.value === shown ? original : control.value);
}

/** Refuses what a JSON object would silently drop. */
function mapOf(entries: Entry[], noun: string): Record<string, string> {
  const seen = new Set<string>();
  for (const [name] of entries) {
    if (seen.has(name)) throw new Error(`the ${noun} "${name}" is there twice; rename or remove one`);
    if (name === '__proto__') throw new Error(`a ${noun} cannot be "__proto__"`);
    seen.add(name);
  }
  return Object.fromEntries(entries);
}

const isFilled = ([name, value]: Entry): boolean => name !== '' || value !== '';

/** The fields for a secret's keys, description and labels. Other metadata passes through. */
export class ContentForm {
  readonly element: HTMLElement;
  readonly #start: Content;
  readonly #values = new Set<ValueField>();
  readonly #labels = new Set<() => Entry>();
  readonly #description: () => string;
  readonly #addKey = button('Add key', () => this.#newValue('').key.focus());
  readonly #addLabel = button('Add label', () => this.#newLabel('', '').focus());

  /** `stored` is what the token has now, which differs from `start` after a merge. */
  constructor(start: Content, stored: Record<string, string>) {
    this.#start = start;
    const description = h('textarea', { rows: '1', 'aria-label': 'Description' });
    this.#description = bind(description, start.metadata.description ?? '');
    this.element = h(
      'div',
      {},
      section('Keys', this.#addKey),
      section('Description', description),
      section('Labels', this.#addLabel),
    );
    const before = new Map(Object.entries(stored));
    for (const [key, value] of Object.entries(start.data)) this.#newValue(key, value, before.get(key));
    if (this.#values.size === 0) this.#newValue('');
    for (const [name, value] of Object.entries(start.metadata.labels ?? {})) this.#newLabel(name, value);
  }

  /** Differs whenever the input does. */
  snapshot(): string {
    return JSON.stringify([this.#valueEntries(), this.#labelEntries(), this.#description()]);
  }

  async content(): Promise<Content> {
    await Promise.all([...this.#values].map(({ settled }) => settled));
    const refused = [...this.#values].find(({ refusedFile }) => refusedFile)?.refusedFile;
    if (refused) throw new Error(`the file "${refused}" was not taken; choose another, or go on without it`);
    const { metadata } = this.#start;
    const [description, labels] = [this.#description(), this.#labelEntries()];
    const sameLabels =
      JSON.stringify(labels) === JSON.stringify(Object.entries(metadata.labels ?? {}).filter(isFilled));
    return {
      data: mapOf(this.#valueEntries(), 'key'),
      metadata: {
        ...metadata,
        ...(description !== (metadata.description ?? '') && { description: description || undefined }),
        ...(!sameLabels && { labels: labels.length > 0 ? mapOf(labels, 'label') : undefined }),
      },
    };
  }

  #valueEntries(): Entry[] {
    return [...this.#values].map(({ key, value }): Entry => [key.value, value]).filter(isFilled);
  }

  #labelEntries(): Entry[] {
    return [...this.#labels].map((read) => read()).filter(isFilled);
  }

  #newValue(key: string, value?: string, stored?: string): ValueField {
    const field = new ValueField(key, value, stored, () => {
      this.#values.delete(field);
      field.element.remove();
      this.#addKey.focus();
    });
    this.#values.add(field);
    this.#addKey.before(field.element);
    return field;
  }

  #newLabel(name: string, value: string): HTMLElement {
    const nameInput = h('input', { 'aria-label': 'Label name', placeholder: 'name', ...VERBATIM });
    const valueInput = h('input', { 'aria-label': 'Label value', placeholder: 'value', ...VERBATIM });
    const [readName, readValue] = [bind(nameInput, name), bind(valueInput, value)];
    const read = (): Entry => [readName(), readValue()];
    const remove = (): void => {
      this.#labels.delete(read);
      row.remove();
      this.#addLabel.focus();
    };
    const removal = button('Remove', remove, { class: 'quiet', 'aria-label': 'Remove label' });
    const row = h('div', { class: 'field-row' }, nameInput, valueInput, actions(removal));
    this.#labels.add(read);
    this.#addLabel.before(row);
    return nameInput;
  }
}
