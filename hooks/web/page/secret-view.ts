import { authorOf } from './author.ts';
import type { Client } from './client.ts';
import { confirmed } from './confirm.ts';
import { actions, button, type Child, fill, h, muted, section } from './element.ts';
import { count, moment } from './format.ts';
import { historyList } from './history.ts';
import { announce, failure, noMajority, raise } from './notice.ts';
import type { Metadata, Revision, Secret } from './replies.ts';
import { isInDoubt, isRefusal } from './request.ts';
import { usersOf } from './usage.ts';
import { valueRow } from './value-row.ts';

interface Exits {
  edit: (secret: Secret) => void;
  /** What is shown is out of date. */
  reload: () => void;
  /** `undo` is absent if there is no intact version to go back to. */
  deleted: (undo?: () => Promise<unknown>) => void;
}

const newestOf = ([newest]: Revision[]): string => (newest ? `${newest.revision} ${newest.state}` : '');

const isOutage = (error: unknown): boolean =>
  !['PathNotFound', 'InvalidInput', 'Forbidden', 'PathNotGranted', 'RecordDamaged'].some((reason) =>
    isRefusal(error, reason),
  );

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
  readonly #users = h('div', {}, muted('Checking…'));
  /** The newest revision that is shown. Nothing, while an outage leaves what is shown in doubt. */
  #shown: string | undefined;
  #isWriting = false;

  constructor(client: Client, path: string, exits: Exits) {
    this.#client = client;
    this.#path = path;
    this.#exits = exits;
    this.#heading = h('h2', { class: 'mono', tabindex: '-1' }, path);
    const header = h('div', { class: 'heading' }, this.#heading, this.#actions);
    this.element = h('article', {}, header, this.#notices, this.#body);
    void this.#load();
    void this.#loadUsers();
  }

  focus(): void {
    this.#heading.focus();
  }

  /** Reads the secret again only if it has changed, or its outage is over, since that hides what was revealed. */
  async poll(hasMajority: boolean): Promise<void> {
    void this.#loadUsers();
    if (!hasMajority) return;
    const newest = await this.#client
      .history(this.#path)
      .then(newestOf, (error: unknown) => (isOutage(error) ? this.#shown : ''));
    if (newest !== this.#shown && !this.#isWriting && !document.querySelector('dialog')) await this.#load();
  }

  async #loadUsers(): Promise<void> {
    const users = usersOf(await this.#client.usage(this.#path).catch(() => undefined));
    if (users.textContent !== this.#users.textContent) fill(this.#users, users);
  }

  async #load(): Promise<void> {
    const [client, path] = [this.#client, this.#path];
    const [read, history, access] = await Promise.allSettled([
      client.read(path),
      client.history(path),
      client.access(path),
    ]);
    // If that is not known, the API still refuses what is not allowed.
    const { update: mayUpdate = true, delete: mayDelete = true } =
      (access.status === 'fulfilled' && access.value.may) || {};
    const secret = read.status === 'fulfilled' ? read.value : undefined;
    const revisions = history.status === 'fulfilled' ? history.value : [];
    const [newest] = revisions;
    const version = secret?.version ?? (newest && newest.state !== 'deleted' ? newest.version : 0);
    const isSure = read.status === 'fulfilled' ? read.value.quorate : !isOutage(read.reason);
    this.#shown = isSure ? newestOf(revisions) : undefined;

    fill(this.#notices);
    if (read.status === 'rejected')
      fill(this.#notices, failure('Could not read this secret', read.reason, button('Try again', this.#exits.reload)));
    else if (!read.value.quorate) fill(this.#notices, noMajority('A newer version of this secret may exist.'));
    fill(
      this.#actions,
      mayUpdate && secret && button('Edit', () => this.#exits.edit(secret)),
      mayDelete &&
        version > 0 &&
        button('Delete', () => this.#delete(version, mayUpdate && !!secret), { class: 'danger' }),
    );
    const past =
      history.status === 'fulfilled'
        ? historyList(revisions, mayUpdate ? (to): Promise<void> => this.#rollBack(to, version) : undefined)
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

  async #delete(ifVersion: number, mayUndo: boolean): Promise<void> {
    // An HSMSecret may have been made since the list was loaded.
    const users = h('div', { 'aria-live': 'polite' }, muted('Checking…'));
    void this.#client
      .usage(this.#path)
      .catch(() => undefined)
      .then((usage) => fill(users, usersOf(usage)));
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
      this.#exits.deleted(
        mayUndo ? (): Promise<unknown> => this.#client.rollBack(this.#path, `${ifVersion}`, 0) : undefined,
      );
    });
  }

  async #attempt(title: string, write: () => Promise<void>): Promise<void> {
    fill(this.#notices, muted('Writing…'));
    this.#isWriting = true;
    try {
      await write();
    } catch (error) {
      const stale = isRefusal(error, 'VersionMismatch');
      const heading = isInDoubt(error)
        ? `It is not known whether "${this.#path}" has changed`
        : `${title} "${this.#path}"`;
      const refusal = failure(
        heading,
        error,
        (stale || isInDoubt(error)) && button('Read it again', this.#exits.reload),
      );
      if (this.element.isConnected) raise(this.#notices, refusal);
      else announce(refusal.textContent);
    } finally {
      this.#isWriting = false;
    }
  }
}

function contentOf({ data, metadata, version, writtenAt, author, deviceCount }: Secret): Child[] {
  const rows = Object.entries(data)
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([key, value]) => valueRow(key, value));
  return [
    h(
      'p',
      { class: 'muted' },
      `Version ${version}, written `,
      moment(writtenAt),
      author && ` by ${authorOf(author)}`,
      `, on ${count(deviceCount, 'token')}`,
    ),
    ...about(metadata),
    section('Keys', h('ul', { class: 'rows' }, ...rows)),
  ];
}
