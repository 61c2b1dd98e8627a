import { actions, badge, button, type Child, fill, h, muted, VERBATIM } from './element.ts';
import { count } from './format.ts';
import { failure, noMajority, notice } from './notice.ts';
import type { ListReply, User } from './replies.ts';
import { nameOf, toneOf, type Usage } from './usage.ts';

/** Every path is searched, but only this many more are drawn at a time. */
const PAGE = 200;
const USERS_NAMED = 2;
const DAY_MS = 86_400_000;
const SOON_DAYS = 30;

interface Exits {
  linkTo: (path: string) => string;
  open: (path: string) => void;
  create: () => void;
  refresh: () => void;
}

function namesOf(users: User[]): Child[] {
  const failingFirst = users.toSorted((a, b) => Number(a.ready === 'True') - Number(b.ready === 'True'));
  const named = failingFirst
    .slice(0, USERS_NAMED)
    .map((user) => h('span', { class: `user ${toneOf(user)}` }, nameOf(user), user.ready !== 'True' && ' (not ready)'));
  const others = users.length - named.length;
  return [...named, others > 0 && h('span', {}, `+${others}`)];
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
  readonly #undo = h('div', { class: 'notices' });
  readonly #onlyUnused = h('input', { type: 'checkbox' });
  readonly #onlyExpiring = h('input', { type: 'checkbox' });
  readonly #create: HTMLElement;
  readonly #list = h('ul', { 'aria-label': 'Paths' });
  readonly #end = h('div', { class: 'end' });
  #listing: ListReply | undefined;
  #usage: Usage;
  /** By path, the days that a certificate which ends soon has left. */
  #daysLeft = new Map<string, number>();
  #links = new Map<string, HTMLAnchorElement>();
  #selected: string | undefined;
  #limit = PAGE;
  #shown = '';
  #drawn = '';

  constructor(exits: Exits) {
    this.#exits = exits;
    this.#create = button('New secret', exits.create, { class: 'primary', hidden: true });
    const buttons = actions(button('Refresh', exits.refresh, { class: 'quiet' }), this.#create);
    const filters = actions(
      h('label', { class: 'check' }, this.#onlyUnused, 'Unused'),
      h('label', { class: 'check' }, this.#onlyExpiring, `Expiring within ${SOON_DAYS} days`),
    );
    this.element = h(
      'section',
      { class: 'card paths', 'aria-label': 'Secrets' },
      h('div', { class: 'heading' }, h('div', {}, h('h2', {}, 'Secrets'), this.#tally), buttons),
      this.search,
      filters,
      this.#undo,
      this.#notices,
      h('div', { class: 'scroller' }, this.#list, this.#end),
    );
    this.element.addEventListener('input', () => {
      this.#limit = PAGE;
      this.#draw();
    });
    this.search.addEventListener('keydown', (event) => this.#steer(event));
    this.#list.addEventListener('keydown', (event) => this.#steer(event));
  }

  show(listing: PromiseSettledResult<ListReply>, usage: PromiseSettledResult<Usage>, mayCreate: boolean): void {
    this.#create.hidden = !mayCreate;
    this.#listing = listing.status === 'fulfilled' ? listing.value : undefined;
    this.#usage = usage.status === 'fulfilled' ? usage.value : undefined;
    const ends = (this.#listing?.expiring ?? []).map(
      ({ path, at }) => [path, Math.floor((Date.parse(at) - Date.now()) / DAY_MS)] as const,
    );
    this.#daysLeft = new Map(ends.filter(([, days]) => days < SOON_DAYS));
    const retry = button('Try again', () => {
      this.focus();
      this.#exits.refresh();
    });
    const notices = [
      listing.status === 'rejected' && failure('Could not list the secrets', listing.reason, retry),
      this.#listing?.quorate === false && noMajority('This list may be incomplete or out of date.'),
      this.#listing && usage.status === 'rejected' && failure('Could not list what uses them', usage.reason),
    ];
    // A screen reader would repeat an unchanged alert at every poll.
    const state = notices.map((each) => each && each.textContent).join();
    if (state !== this.#shown) fill(this.#notices, ...notices);
    this.#shown = state;
    // Drawing replaces the link that may be under a finger.
    const content = JSON.stringify([this.#listing, this.#usage && [...this.#usage], [...this.#daysLeft]]);
    if (content !== this.#drawn) this.#draw();
    this.#drawn = content;
  }

  /** It stays until the next deletion. */
  offerUndo(path: string, undo: () => Promise<void>): void {
    const offer = button('Undo', async () => {
      offer.disabled = true;
      await undo().then(
        () => fill(this.#undo),
        (error: unknown) => fill(this.#undo, failure(`Could not restore "${path}"`, error, offer)),
      );
      offer.disabled = false;
    });
    fill(this.#undo, notice('warn', `Deleted ${path}`, 'It can be restored while its history is kept.', offer));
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
    const found = paths.filter((path) => {
      if (this.#onlyUnused.checked && !this.#isUnused(path)) return false;
      if (this.#onlyExpiring.checked && !this.#daysLeft.has(path)) return false;
      const known = [path, ...(this.#usage?.get(path) ?? []).map(nameOf)].join(' ').toLowerCase();
      return words.every((word) => known.includes(word));
    });
    const typed = this.search.value.trim();
    return found.includes(typed) ? [typed, ...found.filter((path) => path !== typed)] : found;
  }

  #isUnused(path: string): boolean {
    return this.#usage?.has(path) === false;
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
      all.length === 0 && this.#listing?.quorate && muted('There are no secrets that you can see.'),
    );
  }

  #linkOf(path: string): HTMLAnchorElement {
    const cut = path.lastIndexOf('/') + 1;
    const name = h('span', { class: 'mono' }, h('span', { class: 'muted' }, path.slice(0, cut)), path.slice(cut));
    const link = h('a', { href: this.#exits.linkTo(path), tabindex: '-1' }, name, this.#notesOn(path));
    link.addEventListener('click', (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.#exits.open(path);
    });
    return link;
  }

  #notesOn(path: string): HTMLElement | false {
    const [users = [], days] = [this.#usage?.get(path), this.#daysLeft.get(path)];
    const notes = [
      days !== undefined && (days < 0 ? badge('bad', 'Expired') : badge('warn', `Expires in ${count(days, 'day')}`)),
      this.#isUnused(path) && h('span', {}, 'Unused'),
      ...namesOf(users),
    ];
    return notes.some(Boolean) && h('span', { class: 'users' }, ...notes);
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
    else if (event.key === 'Enter' && at < 0 && paths[0] !== undefined) this.#enter(paths[0]);
    else return;
    event.preventDefault();
  }

  /** Whoever types `prod/db` does not mean `preprod/db`. */
  #enter(first: string): void {
    const typed = this.search.value.trim();
    if (typed.includes('/') && typed !== first) this.focus(first);
    else this.#exits.open(first);
  }
}
