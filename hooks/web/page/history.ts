import { authorOf } from './author.ts';
import { badge, button, h, type Tone } from './element.ts';
import { moment } from './format.ts';
import type { Revision } from './replies.ts';

const STATES: Record<string, [Tone, string]> = {
  current: ['good', 'Current'],
  conflict: ['warn', 'Lost a conflict'],
  deleted: ['plain', 'Deleted'],
  damaged: ['bad', 'Damaged'],
};

export function historyList(revisions: Revision[], rollBack?: (revision: string) => unknown): HTMLElement {
  const items = revisions.map(({ revision, writtenAt, author, state }) => {
    const standing = STATES[state];
    const named = { class: 'quiet', 'aria-label': `Roll back to version ${revision}` };
    return h(
      'li',
      {},
      h(
        'span',
        {},
        `Version ${revision} `,
        h('span', { class: 'muted' }, moment(writtenAt), author && ` by ${authorOf(author)}`),
      ),
      standing && badge(...standing),
      rollBack && ['earlier', 'conflict'].includes(state) && button('Roll back', () => rollBack(revision), named),
    );
  });
  return h('ul', { class: 'rows' }, ...items);
}
