import type { Client } from './client.ts';
import { confirmed } from './confirm.ts';
import { ContentForm } from './content-form.ts';
import { button, fill, form, h, muted, section, VERBATIM } from './element.ts';
import { isSame, merge } from './merge.ts';
import { announce, failure, notice, raise } from './notice.ts';
import type { Content, Secret } from './replies.ts';
import { isInDoubt, isRefusal } from './request.ts';

const NOTHING: Content = { data: {}, metadata: {} };

const QUESTIONS = {
  none: ['Discard your changes?', 'What you entered has not been saved.', 'Discard'],
  'under way': ['Leave while it is being saved?', 'The save goes on. If it fails, what you entered is lost.', 'Leave'],
  'in doubt': ['Discard this form?', 'The last save got no answer, and may have taken effect.', 'Discard'],
} as const;

interface Exits {
  saved: (path: string) => void;
  cancel: () => void;
}

/** Creates a secret, or edits `existing`. Whatever goes wrong, the input stays. */
export class Editor {
  readonly element: HTMLElement;
  readonly #client: Client;
  readonly #exits: Exits;
  readonly #fixedPath: string | undefined;
  readonly #path = h('input', {
    class: 'mono',
    'aria-label': 'Path',
    placeholder: 'namespace/name',
    required: true,
    ...VERBATIM,
  });
  readonly #heading: HTMLElement;
  readonly #notices = h('div', { class: 'notices' });
  readonly #controls = h('fieldset');
  /** The version that a save replaces. */
  #base: Secret | undefined;
  #fields: ContentForm;
  #pristine: string;
  /** What a save would take from someone else, over all merges so far. */
  readonly #clashes = new Set<string>();
  #save: 'none' | 'under way' | 'in doubt' | 'done' = 'none';

  constructor(client: Client, exits: Exits, existing?: { path: string; secret: Secret }) {
    this.#client = client;
    this.#exits = exits;
    this.#fixedPath = existing?.path;
    this.#base = existing?.secret;
    this.#fields = new ContentForm(this.#base ?? NOTHING, this.#base?.data ?? {});
    this.#pristine = this.#fields.snapshot();
    const title = existing ? ['Edit ', h('span', { class: 'mono' }, existing.path)] : ['New secret'];
    this.#heading = h('h2', { tabindex: '-1' }, ...title);
    fill(
      this.#controls,
      !existing && section('Path', this.#path, muted('Names of letters, digits, ".", "_" and "-", between slashes.')),
      this.#fields.element,
      h(
        'div',
        { class: 'actions closing' },
        h('button', { class: 'primary' }, existing ? 'Save' : 'Create'),
        button('Cancel', exits.cancel),
      ),
    );
    const header = h('div', { class: 'heading' }, this.#heading);
    this.element = form({ class: 'editor' }, () => this.#submit(), header, this.#notices, this.#controls);
    this.element.addEventListener('keydown', (event) => this.#skipToNextField(event));
  }

  get unsaved(): boolean {
    return this.#save !== 'done' && (this.#path.value !== '' || this.#fields.snapshot() !== this.#pristine);
  }

  async mayLeave(): Promise<boolean> {
    if (!this.unsaved) return true;
    const [title, text, action] = QUESTIONS[this.#save === 'done' ? 'none' : this.#save];
    return confirmed({ title, body: [h('p', {}, text)], action, danger: true });
  }

  focus(): void {
    (this.#fixedPath === undefined ? this.#path : this.#heading).focus();
  }

  /** Enter in a field of one line would submit a form that is half filled. */
  #skipToNextField(event: KeyboardEvent): void {
    if (event.key !== 'Enter' || event.isComposing || !(event.target instanceof HTMLInputElement)) return;
    event.preventDefault();
    const stops = [...this.element.querySelectorAll<HTMLElement>('input, textarea, button')].filter(
      (each) => each.offsetParent,
    );
    stops[stops.indexOf(event.target) + 1]?.focus();
  }

  async #submit(): Promise<void> {
    const path = this.#fixedPath ?? this.#path.value;
    await this.#attempt(`Could not save "${path}"`, async () => {
      const content = await this.#fields.content();
      if (!(await this.#meansEmpty(content))) return;
      const { version, changed } = await this.#write(path, content);
      announce(changed ? `Saved ${path} as version ${version}` : `Nothing in ${path} has changed`);
      this.#exits.saved(path);
    });
  }

  async #meansEmpty({ data }: Content): Promise<boolean> {
    const empty = Object.keys(data).filter((key) => data[key] === '' && this.#base?.data[key] !== '');
    const body = [h('p', {}, `These keys would be stored with no value: ${empty.join(', ')}`)];
    return empty.length === 0 || confirmed({ title: 'Save an empty value?', body, action: 'Save it empty' });
  }

  /** After a lost answer, the secret itself says whether the write arrived. */
  async #write(path: string, content: Content): Promise<{ version: number; changed: boolean }> {
    const wasInDoubt = this.#save === 'in doubt';
    this.#save = 'under way';
    const written = await this.#client
      .replace(path, content, this.#base?.version ?? 0)
      .catch(async (error: unknown) => {
        const isDoubtful = wasInDoubt || isInDoubt(error);
        const stored = isDoubtful ? await this.#client.read(path).catch(() => undefined) : undefined;
        if (stored?.quorate && isSame(stored, content)) return { version: stored.version, changed: true };
        this.#save = isDoubtful ? 'in doubt' : 'none';
        throw error;
      });
    this.#save = 'done';
    return written;
  }

  async #catchUp(path: string): Promise<void> {
    await this.#attempt(`Could not merge the changes to "${path}"`, async () => {
      const mine = await this.#fields.content();
      const theirs = await this.#client.read(path).catch((error: unknown) => {
        if (isRefusal(error, 'PathNotFound')) return undefined;
        throw error;
      });
      const { content, clashes } = theirs ? merge(this.#base ?? NOTHING, mine, theirs) : { content: mine, clashes: [] };
      const fields = new ContentForm(content, theirs?.data ?? {});
      this.#fields.element.replaceWith(fields.element);
      this.#fields = fields;
      this.#base = theirs;
      for (const clash of clashes) this.#clashes.add(clash);
      this.#pristine = '';

      const overlap =
        this.#clashes.size > 0
          ? `You both changed ${[...this.#clashes].join(', ')}. Saving replaces theirs with yours.`
          : 'Your changes do not overlap with theirs. Check the form, then save.';
      raise(
        this.#notices,
        theirs
          ? notice('warn', `Merged with version ${theirs.version}, and not saved yet`, overlap)
          : notice('warn', 'Someone has deleted this secret', 'Saving creates it again, with what is in the form.'),
      );
    });
  }

  /** Locks the form meanwhile, so that nothing is sent twice and nothing typed is left behind. */
  async #attempt(title: string, work: () => Promise<void>): Promise<void> {
    fill(this.#notices);
    this.#controls.disabled = true;
    try {
      await work();
    } catch (error) {
      const explanation = this.#explain(title, error);
      raise(this.#notices, explanation);
      if (!this.element.isConnected && !isRefusal(error, 'Unauthenticated')) announce(explanation.textContent);
    } finally {
      this.#controls.disabled = false;
    }
  }

  #explain(title: string, error: unknown): HTMLElement {
    const path = this.#fixedPath;
    if (this.#save === 'in doubt' && isInDoubt(error)) return failure('It is not known whether this was saved', error);
    if (!isRefusal(error, 'VersionMismatch')) return failure(title, error);
    if (path === undefined) return failure(`"${this.#path.value}" exists already; choose another path`, error);
    const catchUp = button('Merge their changes', () => this.#catchUp(path));
    return failure('Someone else changed this secret, so nothing was saved', error, catchUp);
  }
}
