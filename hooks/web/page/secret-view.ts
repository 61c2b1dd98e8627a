import type { Client } from './client.ts';
import { confirmed } from './confirm.ts';
import { actions, button, type Child, fill, h, muted, section } from './element.ts';
import { count, moment } from './format.ts';
import { historyList } from './history.ts';
import { announce, failure, noMajority, raise } from './notice.ts';
import type { Metadata, Revision, Secret } from './replies.ts';
import { isRefusal } from './request.ts';
import { type Usage, usageOf, usersOf } from './usage.ts';
import { valueRow } from './value-row.ts';

interface Exits {
  edit: (secret: Secret) => void;
  /** What is shown is out of date. */
  reload: () => void;
  deleted: () => void;
}

function about({ description, labels, format, dataType, source }: Metadata): Child[] {
  const facts = Object.entries({ format, 'data type': dataType, source }).filter(([, value]) => value);
  const chips = [...Object.entries(labels ?? {}), ...facts].map(([name, value]) =>
    h('li', {}, h('span', { class: 'muted' }, name), ' ', value),
  );
  return [
    !!description && h('p', { class: 'description' }, description),
    chips.length > 0 && h('ul', { class: 'chips', 'aria-label': 'Labels' }, ...chips),
  ];
}

/** One path. Its history is shown even when it cannot be read: that is how a damaged secret is repaired. */
export class SecretView {
  readonly element: HTMLElement;
  readonly #client: Client;
  readonly #path: string;
  readonly #exits: Exits;
  readonly #heading: HTMLElement;
  readonly #actions = actions();
  readonly #notices = h('div', { class: 'notices' });
  readonly #body = h('div', {}, muted('Reading…'));
  readonly #users = h('div');

  constructor(client: Client, path: string, exits: Exits) {
    this.#client = client;
    this.#path = path;
    this.#exits = exits;
    this.#heading = h('h2', { class: 'mono', tabindex: '-1' }, path);
    const header = h('div', { class: 'heading' }, this.#heading, this.#actions);
    this.element = h('article', {}, header, this.#notices, this.#body);
    void this.#load();
  }

  focus(): void {
    this.#heading.focus();
  }

  showUsage(usage: Usage): void {
    fill(this.#users, usersOf(this.#path, usage));
  }

  async #load(): Promise<void> {
    const [read, history] = await Promise.allSettled([this.#client.read(this.#path), this.#client.history(this.#path)]);
    const secret = read.status === 'fulfilled' ? read.value : undefined;
    const revisions = history.status === 'fulfilled' ? history.value : [];
    const [newest] = revisions;
    const version = secret?.version ?? (newest && newest.state !== 'deleted' ? newest.version : 0);

    if (read.status === 'rejected')
      fill(this.#notices, failure('Could not read this secret', read.reason, button('Try again', this.#exits.reload)));
    else if (!read.value.quorate) fill(this.#notices, noMajority('A newer version of this secret may exist.'));
    fill(
      this.#actions,
      secret && button('Edit', () => this.#exits.edit(secret)),
      version > 0 && button('Delete', () => this.#delete(version), { class: 'danger' }),
    );
    const past =
      history.status === 'fulfilled'
        ? historyList(revisions, (to) => this.#rollBack(to, version))
        : secret && failure('Could not read the history', history.reason);
    fill(
      this.#body,
      ...(secret ? contentOf(secret) : []),
      h('div', { class: 'pair' }, section('Used by', this.#users), past && section('History', past)),
    );
  }

  async #rollBack(to: Revision['revision'], ifVersion: number): Promise<void> {
    const body = [
      h('p', {}, `Its keys and metadata are written as a new version of ${this.#path}, and delivered at once.`),
    ];
    if (!(await confirmed({ title: `Roll back to version ${to}?`, body, action: 'Roll back' }))) return;
    await this.#attempt('Could not roll back', async () => {
      const { version, changed } = await this.#client.rollBack(this.#path, to, ifVersion);
      announce(
        changed ? `Restored version ${to} as version ${version}` : `Version ${to} is the same as the current one`,
      );
      this.#exits.reload();
    });
  }

  async #delete(ifVersion: number): Promise<void> {
    // An HSMSecret may have been made since the list was loaded.
    const users = h('div', { 'aria-live': 'polite' }, muted('Checking…'));
    void this.#client
      .users()
      .then(usageOf, () => undefined)
      .then((usage) => fill(users, usersOf(this.#path, usage)));
    const body = [
      h(
        'p',
        {},
        'It is deleted on every token. Its history may allow a rollback for a short while; after that, only a backup can bring it back.',
      ),
      section('Used by', users),
    ];
    const question = { title: 'Delete this secret?', body, action: 'Delete', danger: true, phrase: this.#path };
    if (!(await confirmed(question))) return;
    await this.#attempt('Could not delete', async () => {
      const { warnings = [] } = await this.#client.delete(this.#path, ifVersion);
      announce([`Deleted ${this.#path}`, ...warnings].join('; '));
      this.#exits.deleted();
    });
  }

  async #attempt(title: string, write: () => Promise<void>): Promise<void> {
    fill(this.#notices, muted('Writing…'));
    try {
      await write();
    } catch (error) {
      const stale = isRefusal(error, 'VersionMismatch');
      const refusal = failure(`${title} "${this.#path}"`, error, stale && button('Read it again', this.#exits.reload));
      if (this.element.isConnected) raise(this.#notices, refusal);
      else announce(refusal.textContent);
    }
  }
}

function contentOf({ data, metadata, version, writtenAt, deviceCount }: Secret): Child[] {
  const rows = Object.entries(data)
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([key, value]) => valueRow(key, value));
  return [
    h(
      'p',
      { class: 'muted' },
      `Version ${version}, written `,
      moment(writtenAt),
      `, on ${count(deviceCount, 'token')}`,
    ),
    ...about(metadata),
    section('Keys', h('ul', { class: 'rows' }, ...rows)),
  ];
}
