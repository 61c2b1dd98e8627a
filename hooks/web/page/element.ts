export type Child = Node | string | false | undefined;
type Attributes = Record<string, string | boolean | undefined>;

const present = (children: Child[]): (Node | string)[] =>
  children.filter((child) => child !== false && child !== undefined);

/** Strings become text nodes. The page parses no markup, and its CSP would refuse to. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...present(children));
  return element;
}

export const fill = (parent: Element, ...children: Child[]): void => parent.replaceChildren(...present(children));

export function button(text: string, act: () => unknown, attributes: Attributes = {}): HTMLButtonElement {
  const element = h('button', { type: 'button', ...attributes }, text);
  element.addEventListener('click', () => void act());
  return element;
}

export function form(attributes: Attributes, submit: () => unknown, ...children: Child[]): HTMLFormElement {
  const element = h('form', attributes, ...children);
  element.addEventListener('submit', (event) => {
    event.preventDefault();
    void submit();
  });
  return element;
}

/** Keeps a browser from correcting or remembering what is typed, and from sending it to a spelling service. */
export const VERBATIM = { autocomplete: 'off', autocapitalize: 'off', autocorrect: 'off', spellcheck: 'false' };

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

export const badge = (tone: Tone, text: string): HTMLElement => h('span', { class: `badge ${tone}` }, text);
export const muted = (text: string): HTMLElement => h('p', { class: 'muted' }, text);
export const actions = (...buttons: Child[]): HTMLElement => h('div', { class: 'actions' }, ...buttons);
export const section = (title: string, ...children: Child[]): HTMLElement =>
  h('section', { class: 'part', 'aria-label': title }, h('h3', {}, title), ...children);
