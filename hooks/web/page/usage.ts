import { badge, h, muted, type Tone } from './element.ts';
import { count } from './format.ts';
import type { UsageReply, User } from './replies.ts';

/** The users of each path that has any. It is `undefined` while that is not known, which is not the same as none. */
export type Usage = Map<string, User[]> | undefined;

/** A path that only other namespaces use has an empty list. */
export function usageOf({ users, hidden }: UsageReply): Usage {
  const usage = new Map<string, User[]>([...users, ...hidden].map(({ path }) => [path, []]));
  for (const user of users) usage.get(user.path)?.push(user);
  return usage;
}

export const nameOf = ({ namespace, name }: { namespace: string; name: string }): string =>
  namespace ? `${namespace}/${name}` : name;

export const toneOf = ({ ready }: User): Tone => (ready === 'True' ? 'good' : ready === 'False' ? 'bad' : 'warn');

function rowOf(user: User): HTMLElement {
  const name = h('span', { class: 'mono' }, user.kind === 'HSMSecret' ? '' : `${user.kind} `, nameOf(user));
  const workloads = (user.workloads ?? []).map(muted);
  return h('li', {}, h('div', {}, name, ...workloads), badge(toneOf(user), user.reason || 'Pending'));
}

/** The users of one path. */
export function usersOf(usage: UsageReply | undefined): HTMLElement {
  if (!usage) return muted('It is not known what uses this path.');
  const { users, hidden } = usage;
  const others = hidden.length > 0 && h('li', {}, muted(`${count(hidden.length, 'object')} in other namespaces`));
  return users.length > 0 || others
    ? h('ul', { class: 'rows' }, ...users.map(rowOf), others)
    : muted('Nothing uses this path.');
}
