import { Client, type Send } from './client.ts';
import { Editor } from './editor.ts';
import { button, fill, h, muted } from './element.ts';
import { announce } from './notice.ts';
import { PathList } from './path-list.ts';
import { linkTo, record } from './place.ts';
import { PoolView } from './pool-view.ts';
import type { Secret } from './replies.ts';
import { SecretView } from './secret-view.ts';
import { usageOf } from './usage.ts';

/** Everything about one HSMDevice: its pool, its paths, and a pane for one secret. */
export class Workspace {
  readonly element: HTMLElement;
  readonly device: string;
  readonly list: PathList;
  readonly #client: Client;
  readonly #pool = new PoolView();
  readonly #pane = h('section', { class: 'card pane', 'aria-label': 'Secret' });
  #path: string | undefined;
  #content: SecretView | Editor | undefined;
  /** These count the loads, so that a slow reply cannot replace a newer one. */
  #listLoads = 0;
  #listShown = 0;
  #poolLoads = 0;
  #poolShown = 0;
  /** Where the list was left. On a phone, the secret takes its place. */
  #left: { path?: string | undefined; scrollY: number } = { scrollY: 0 };

  constructor(send: Send, device: string) {
    this.device = device;
    this.#client = new Client(send, device);
    this.list = new PathList({
      linkTo: (path) => linkTo({ device, path }),
      open: (path) => void this.#leave(() => this.#go(path)),
      create: () => void this.#leave(() => this.#edit()),
      refresh: () => this.refresh(),
    });
    this.element = h('div', { class: 'workspace' }, this.#pool.element, this.list.element, this.#pane);
    this.show(undefined);
    this.refresh();
  }

  get path(): string | undefined {
    return this.#path;
  }

  get unsaved(): boolean {
    return this.#content instanceof Editor && this.#content.unsaved;
  }

  async mayLeave(): Promise<boolean> {
    return this.#content instanceof Editor ? this.#content.mayLeave() : true;
  }

  /** Reads everything again, which also hides what was revealed. An open editor is left alone. */
  refresh(): void {
    void this.#loadPool();
    void this.#loadList();
    if (this.#content instanceof SecretView) this.show(this.#path);
  }

  poll(): void {
    void this.#loadList();
    void this.#loadPool().then(async (hasMajority) => {
      if (this.#content instanceof SecretView) await this.#content.poll(hasMajority);
    });
  }

  show(path: string | undefined): void {
    this.#left.path = this.#path ?? this.#left.path;
    this.#path = path;
    this.list.select(path);
    if (path === undefined) return this.#put(undefined);
    const view: SecretView = new SecretView(this.#client, path, {
      edit: (secret) => this.#edit({ path, secret }),
      reload: () => this.#afterWrite(view, path),
      deleted: (undo) => {
        this.#path = this.#content === view ? undefined : this.#path;
        this.#left.path = undefined;
        this.#afterWrite(view, undefined);
        if (undo) this.list.offerUndo(path, () => undo().then(() => this.#undone(path)));
      },
    });
    this.#put(view);
  }

  focus(): void {
    if (this.#content) return this.#content.focus();
    this.list.focus(this.#left.path);
    scrollTo(0, this.#left.scrollY);
  }

  #undone(path: string): void {
    announce(`Restored ${path}`);
    void this.#loadList();
    if (!this.#content) this.#go(path);
  }

  async #leave(next: () => void): Promise<void> {
    if (await this.mayLeave()) next();
  }

  #go(path: string | undefined): void {
    record({ device: this.device, path });
    this.show(path);
    this.focus();
  }

  #edit(existing?: { path: string; secret: Secret }): void {
    const exits = {
      saved: (path: string) => this.#afterWrite(editor, path),
      cancel: () => void this.#leave(() => this.#go(this.#path)),
    };
    const editor: Editor = new Editor(this.#client, exits, existing);
    this.#put(editor);
    editor.focus();
  }

  /** A write can end after its author has moved on, perhaps to another form. */
  #afterWrite(origin: SecretView | Editor, path: string | undefined): void {
    void this.#loadPool();
    void this.#loadList();
    if (this.#content !== origin) return;
    if (this.element.isConnected) this.#go(path);
    else this.show(path);
  }

  #put(content: SecretView | Editor | undefined): void {
    if (!this.#content) this.#left.scrollY = scrollY;
    this.#content = content;
    this.element.classList.toggle('opened', content !== undefined);
    const back = button('All secrets', () => this.#leave(() => this.#go(undefined)), { class: 'quiet back' });
    const hint = h(
      'div',
      { class: 'hint' },
      h('p', {}, 'Choose a path'),
      muted('Values stay hidden until you ask for them.'),
    );
    fill(this.#pane, content && back, content?.element ?? hint);
  }

  /** Resolves to whether it has a majority. */
  async #loadPool(): Promise<boolean> {
    const load = ++this.#poolLoads;
    const [pool] = await Promise.allSettled([this.#client.pool()]);
    // When every poll hangs until its timeout, none of them is the latest, and the outage must still be shown.
    if (load < this.#poolShown) return false;
    this.#poolShown = load;
    this.#pool.show(pool);
    return pool.status === 'fulfilled' && pool.value.quorate;
  }

  async #loadList(): Promise<void> {
    const load = ++this.#listLoads;
    const client = this.#client;
    const [listing, usage, access] = await Promise.allSettled([
      client.list(),
      client.usage().then(usageOf),
      client.access(),
    ]);
    if (load < this.#listShown) return;
    this.#listShown = load;
    this.list.show(listing, usage, access.status === 'rejected' || access.value.writable.length > 0);
  }
}
