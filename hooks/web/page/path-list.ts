import { actions, button, fill, h, muted, VERBATIM } from './element.ts';
import { count } from './format.ts';
import { failure, noMajority } from './notice.ts';
import type { ListReply, User } from './replies.ts';
import { nameOf, toneOf, type Usage } from './usage.ts';

/** Every path is searched, but only this many more are drawn at a time. */
const PAGE = 200;
const USERS_NAMED = 2;

interface Exits {
  linkTo: (path: string) => string;
  open: (path: string) => void;
  create: () => void;
  refresh: () => void;
}

function usersLine(users: User[]): HTMLElement {
  const failingFirst = users.toSorted((a, b) => Number(a.ready === 'True') - Number(b.ready === 'True'));
  const named = failingFirst
    .slice(0, USERS_NAMED)
    .map((user) => h('span', { class: `user ${toneOf(user)}` }, nameOf(user), user.ready !== 'True' && ' (not ready)'));
  const others = users.length - named.length;
  return h('span', { class: 'users' }, ...named, others > 0 && h('span', {}, `+${others}`));
}

/** The searchable list of paths. It is one stop for Tab, and the arrow keys move inside it. */
export class PathList {
  readonly element: HTMLElement;
  readonly search = h('input', {
    type: 'search',
    'aria-label': 'Search paths and HSMSecrets',
    placeholder: 'Search paths and HSMSecrets',
    ...VERBATIM,
  });
  readonly #exits: Exits;
  readonly #tally = h('span', { class: 'muted', 'aria-live': 'polite' }, 'Loading…');
  readonly #notices = h('div', { class: 'notices' });
  readonly #list = h('ul', { 'aria-label': 'Paths' });
  readonly #end = h('div', { class: 'end' });
  #listing: ListReply | undefined;
  #usage: Usage;
  #links = new Map<string, HTMLAnchorElement>();
  #selected: string | undefined;
  #limit = PAGE;
  #shown = '';

  constructor(exits: Exits) {
    this.#exits = exits;
    const buttons = actions(
      button('Refresh', exits.refresh, { class: 'quiet' }),
      button('New secret', exits.create, { class: 'primary' }),
    );
    this.element = h(
      'section',
      { class: 'card paths', 'aria-label': 'Secrets' },
      h('div', { class: 'heading' }, h('div', {}, h('h2', {}, 'Secrets'), this.#tally), buttons),
      this.search,
      this.#notices,
      h('div', { class: 'scroller' }, this.#list, this.#end),
    );
    this.search.addEventListener('input', () => {
      this.#limit = PAGE;
      this.#draw();
    });
    this.search.addEventListener('keydown', (event) => this.#steer(event));
    this.#list.addEventListener('keydown', (event) => this.#steer(event));
  }

  show(listing: PromiseSettledResult<ListReply>, usage: PromiseSettledResult<Usage>): void {
    this.#listing = listing.status === 'fulfilled' ? listing.value : undefined;
    this.#usage = usage.status === 'fulfilled' ? usage.value : undefined;
    const retry = button('Try again', () => {
      this.focus();
      this.#exits.refresh();
    });
    const notices = [
      listing.status === 'rejected' && failure('Could not list the secrets', listing.reason, retry),
      this.#listing?.quorate === false && noMajority('This list may be incomplete or out of date.'),
      this.#listing && usage.status === 'rejected' && failure('Could not list the HSMSecrets', usage.reason),
    ];
    // A screen reader would repeat an unchanged alert at every poll.
    const state = notices.map((each) => each && each.textContent).join();
    if (state !== this.#shown) fill(this.#notices, ...notices);
    this.#shown = state;
    this.#draw();
  }

  select(path: string | undefined): void {
    this.#selected = path;
    for (const [each, link] of this.#links) link.ariaCurrent = each === path ? 'true' : null;
    this.#rove(this.#links.get(path ?? ''));
  }

  /** Goes back to a path, or to the search when it is not listed. */
  focus(path?: string): void {
    const link = this.#links.get(path ?? '');
    if (link) this.#rove(link);
    (link ?? this.search).focus();
  }

  #matches(paths: string[]): string[] {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    return paths.filter((path) => {
      const known = [path, ...(this.#usage?.get(path) ?? []).map(nameOf)].join(' ').toLowerCase();
      return words.every((word) => known.includes(word));
    });
  }

  #draw(): void {
    const focused = [...this.#links].find(([, link]) => link === document.activeElement)?.[0];
    const all = this.#listing?.secrets ?? [];
    const matches = this.#matches(all);
    this.#links = new Map(matches.slice(0, this.#limit).map((path) => [path, this.#linkOf(path)]));
    fill(this.#list, ...[...this.#links.values()].map((link) => h('li', {}, link)));
    this.select(this.#selected);
    if (focused !== undefined) this.focus(focused);

    const total = count(all.length, 'path');
    const tally = matches.length < all.length ? `${matches.length.toLocaleString('en')} of ${total}` : total;
    this.#tally.textContent = this.#listing ? tally : 'Unknown';
    const more = (): void => {
      const next = matches[this.#limit];
      this.#limit += PAGE;
      this.#draw();
      this.focus(next);
    };
    const left = matches.length - this.#links.size;
    fill(
      this.#end,
      left > 0 && button(`Show more (${left.toLocaleString('en')} left)`, more),
      all.length > 0 && matches.length === 0 && muted('No path matches.'),
      all.length === 0 && this.#listing?.quorate && muted('There are no secrets that this account can see.'),
    );
  }

  #linkOf(path: string): HTMLAnchorElement {
    const users = this.#usage?.get(path);
    const cut = path.lastIndexOf('/') + 1;
    const name = h('span', { class: 'mono' }, h('span', { class: 'muted' }, path.slice(0, cut)), path.slice(cut));
    const link = h('a', { href: this.#exits.linkTo(path), tabindex: '-1' }, name, users && usersLine(users));
    link.addEventListener('click', (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.#exits.open(path);
    });
    return link;
  }

  #rove(stop = this.#links.values().next().value): void {
    for (const link of this.#links.values()) link.tabIndex = link === stop ? 0 : -1;
  }

  #steer(event: KeyboardEvent): void {
    const paths = [...this.#links.keys()];
    const at = paths.findIndex((path) => this.#links.get(path) === event.target);
    const last = paths.length - 1;
    const moves: Record<string, number> =
      at < 0 ? { ArrowDown: 0 } : { ArrowDown: Math.min(at + 1, last), ArrowUp: at - 1, Home: 0, End: last };
    const to = moves[event.key];
    if (to !== undefined) this.focus(paths[to]);
    else if (event.key === 'Enter' && at < 0 && paths[0] !== undefined) this.#exits.open(paths[0]);
    else return;
    event.preventDefault();
  }
}
