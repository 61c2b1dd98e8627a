import { badge, type Child, fill, h, type Tone } from './element.ts';
import { count, size } from './format.ts';
import { failure, noMajority, withCommands } from './notice.ts';
import type { Capacity, PoolReply, Token } from './replies.ts';

const COLUMNS = ['Token', 'Node', 'Health', 'Role', 'Lag', 'PIN', 'Capacity'];
const HEALTH: Record<string, Tone> = { Healthy: 'good', Behind: 'warn', Joining: 'warn', Foreign: 'warn' };
const PIN: Record<string, Tone> = { Rotating: 'warn', Refused: 'bad', FinalTry: 'bad', Locked: 'bad' };
const UNKNOWN = '–';

function fullness({ secrets, objects, bytes, maxObjects, maxBytes }: Capacity): HTMLElement {
  const held = count(secrets, 'secret');
  if (!maxObjects && !maxBytes)
    return h('span', {}, `${held}, ${size(bytes)} `, h('span', { class: 'muted' }, '(no known limit)'));
  // Whichever limit is nearer is the one that refuses a write.
  const [byObjects, byBytes] = [maxObjects ? objects / maxObjects : 0, maxBytes ? bytes / maxBytes : 0];
  const used =
    maxBytes && byBytes >= byObjects ? `${size(bytes)} of ${size(maxBytes)}` : `${objects} of ${maxObjects} objects`;
  const value = `${Math.max(byObjects, byBytes)}`;
  const meter = h('meter', { value, low: '0.8', high: '0.95', optimum: '0', 'aria-label': 'Space in use' });
  return h('span', { class: 'fullness' }, meter, `${held}, ${used}`);
}

function rowsOf({ serialNumber, nodeName, health = 'Unknown', role, lag, pin, capacity, message }: Token): Child[] {
  const pinTone = PIN[pin ?? ''];
  const cells = [
    h('span', { class: 'mono' }, serialNumber ?? UNKNOWN),
    nodeName,
    badge(HEALTH[health] ?? 'bad', health),
    role,
    lag === undefined ? undefined : lag === 0 ? 'None' : count(lag, 'path'),
    pin && pinTone ? badge(pinTone, pin) : pin,
    capacity && fullness(capacity),
  ];
  return [
    h('tr', {}, ...cells.map((cell, at) => h('td', { 'data-column': COLUMNS[at] }, cell ?? UNKNOWN))),
    !!message && h('tr', { class: 'remark' }, h('td', { colspan: `${COLUMNS.length}` }, ...withCommands(message))),
  ];
}

const isHealthy = ({ tokens, quorate }: PoolReply): boolean =>
  quorate && tokens.every(({ health, message }) => health === 'Healthy' && !message);

function verdictOf(pool: PoolReply): HTMLElement {
  if (!pool.quorate) return badge('bad', 'No majority');
  return isHealthy(pool) ? badge('good', 'Healthy') : badge('warn', 'Degraded');
}

/** The pool's health and its tokens. */
export class PoolView {
  readonly element: HTMLElement;
  readonly #verdict = h('span', { class: 'verdict', 'aria-live': 'polite' });
  readonly #tokens = h('div');
  readonly #notices = h('div', { class: 'notices' });
  #shown = '';

  constructor() {
    const summary = h('summary', {}, h('h2', {}, 'Pool'), this.#verdict);
    const details = h('details', { open: matchMedia('(min-width: 56rem)').matches }, summary, this.#tokens);
    this.element = h('section', { class: 'card pool', 'aria-label': 'Pool' }, details, this.#notices);
  }

  show(result: PromiseSettledResult<PoolReply>): void {
    // A screen reader would repeat an unchanged alert at every poll.
    const state = result.status === 'fulfilled' ? JSON.stringify(result.value) : String(result.reason);
    if (state === this.#shown) return;
    this.#shown = state;
    this.element.classList.toggle('troubled', result.status === 'rejected' || !isHealthy(result.value));
    if (result.status === 'rejected') {
      fill(this.#verdict, badge('bad', 'Unknown'));
      fill(this.#tokens);
      fill(this.#notices, failure("Could not read the pool's state", result.reason));
      return;
    }
    const { tokens, quorate, advice = 'no majority answers' } = result.value;
    const members = tokens.filter(({ member }) => member);
    const present = members.filter(({ health }) => health !== 'Missing').length;
    const attendance =
      members.length > 0 ? `${present} of ${count(members.length, 'member')} present` : 'No member is open';
    fill(this.#verdict, verdictOf(result.value), h('span', { class: 'muted' }, attendance));
    const head = h('thead', {}, h('tr', {}, ...COLUMNS.map((column) => h('th', { scope: 'col' }, column))));
    fill(this.#tokens, tokens.length > 0 && h('table', {}, head, h('tbody', {}, ...tokens.flatMap(rowsOf))));
    fill(this.#notices, !quorate && noMajority(`Writes are refused: ${advice}`));
  }
}
