import type { Send } from './client.ts';
import { button, fill, h, muted } from './element.ts';
import { failure, notice } from './notice.ts';
import { currentPlace, type Place, record } from './place.ts';
import type { ReplyOf } from './replies.ts';
import { nameOf } from './usage.ts';
import { Workspace } from './workspace.ts';

/** What one account sees: the bar, and the workspace of the HSMDevice that the address names. */
export class Console {
  readonly element: HTMLElement;
  readonly account: string;
  readonly #send: Send;
  readonly #choice = h('div', { class: 'device' });
  readonly #select = h('select');
  readonly #main = h('main', {}, muted('Loading…'));
  #usual: string | undefined;
  #workspace: Workspace | undefined;

  constructor(send: Send, account: string, signOut: () => void) {
    this.#send = send;
    this.account = account;
    const leave = async (): Promise<void> => {
      if (await this.#mayLeave()) signOut();
    };
    const bar = h(
      'header',
      { class: 'bar' },
      h('h1', {}, h('img', { src: 'icon.svg', alt: '' }), 'hsm-secrets'),
      this.#choice,
      h('span', { class: 'account muted' }, account),
      button('Sign out', leave),
    );
    this.element = h('div', { class: 'console' }, bar, this.#main);
    this.#select.addEventListener('change', () => void this.#visit({ device: this.#select.value }));
  }

  get workspace(): Workspace | undefined {
    return this.#workspace;
  }

  /** Called at every sign-in, the first and those after an expiry. */
  async enter(): Promise<void> {
    if (this.#workspace) this.#workspace.refresh();
    else await this.#start();
    this.#workspace?.focus();
  }

  async followAddress(): Promise<void> {
    if (await this.#visit(currentPlace())) this.#workspace?.focus();
  }

  async #start(): Promise<void> {
    const retry = button('Try again', () => this.enter());
    try {
      const { devices } = await this.#send<ReplyOf<'devices'>>({ method: 'GET', route: '/hsm/devices' });
      const usual = devices.find((device) => device.default) ?? devices[0];
      if (!usual) {
        const fix = `Create one, or bind ${this.account} to ClusterRole hsm-secrets-reader in your namespace.`;
        return fill(this.#main, notice('warn', 'There is no HSMDevice that you may list', fix, retry));
      }
      this.#usual = nameOf(usual);
      fill(this.#select, ...devices.map((device) => h('option', {}, nameOf(device))));
      await this.#visit(currentPlace());
    } catch (error) {
      fill(this.#main, failure('Could not list the HSMDevices', error, retry));
    }
  }

  async #mayLeave(): Promise<boolean> {
    return this.#workspace?.mayLeave() ?? true;
  }

  async #visit(place: Place): Promise<boolean> {
    const device = place.device ?? this.#usual;
    if (device === undefined) return false;
    if (this.#workspace && !(await this.#mayLeave())) {
      this.#select.value = this.#workspace.device;
      record(this.#workspace);
      return false;
    }
    if (this.#workspace?.device !== device) {
      this.#workspace = new Workspace(this.#send, device);
      fill(this.#main, this.#workspace.element);
      this.#offer(device);
    }
    this.#workspace.show(place.path);
    record(place);
    return true;
  }

  /** A link to an HSMDevice that is not listed gets the API's refusal, and never another pool's secret. */
  #offer(device: string): void {
    if ([...this.#select.options].every(({ value }) => value !== device)) this.#select.append(h('option', {}, device));
    this.#select.value = device;
    if (this.#select.isConnected) return;
    const caption = h('span', { class: 'muted' }, 'HSMDevice');
    this.#select.ariaLabel = 'HSMDevice';
    fill(this.#choice, caption, this.#select.length > 1 ? this.#select : h('span', {}, device));
  }
}
