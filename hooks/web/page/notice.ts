import { type Child, h } from './element.ts';

const SHOWN_MS = 6000;

/** A live region is only heard if it was in the document before its text. */
export const announcements = h('div', { class: 'announcements', role: 'status' });
let fading: ReturnType<typeof setTimeout> | undefined;

export function announce(text: string): void {
  announcements.replaceChildren(h('p', {}, text));
  clearTimeout(fading);
  fading = setTimeout(() => announcements.replaceChildren(), SHOWN_MS);
}

/** The API's messages put a command between backticks. */
export const withCommands = (message: string): Child[] =>
  message.split(/`(kubectl [^`]+)`/).map((part, at) => (at % 2 === 0 ? part : h('code', {}, part)));

export const notice = (tone: 'warn' | 'bad', title: string, detail: string, action?: Child): HTMLElement =>
  h(
    'div',
    { class: `notice ${tone}`, role: 'alert', tabindex: '-1' },
    h('div', {}, h('strong', {}, title), h('p', {}, ...withCommands(detail))),
    action,
  );

export const failure = (title: string, error: unknown, action?: Child): HTMLElement =>
  notice('bad', title, error instanceof Error ? error.message : 'unexpected error', action);

export const noMajority = (consequence: string): HTMLElement =>
  notice('warn', 'Too few tokens are present', consequence);

/** Puts a notice in its place and the focus on it, which also scrolls it into view. */
export function raise(place: Element, raised: HTMLElement): void {
  place.replaceChildren(raised);
  raised.focus();
}
