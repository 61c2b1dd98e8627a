// The procedures of the runbook and the operations page: each section, and each row of the table of tasks.
import { dirname, join } from 'node:path';
import { anchorOf, read } from '../config/written.ts';

const PAGES = ['docs/runbook.md', 'docs/operations.md'];

/** Each heading's text, down to the next heading that is not below it. */
function sectionsOf(page) {
  const parts = read(page).split(/^(#+) (.*)\n/m);
  const flat = [];
  for (let at = 1; at < parts.length; at += 3)
    flat.push({ depth: parts[at].length, title: parts[at + 1], text: parts[at + 2] });
  return flat.map(({ depth, title }, at) => {
    const end = flat.findIndex((later, index) => index > at && later.depth <= depth);
    return {
      depth,
      title,
      text: flat
        .slice(at, end < 0 ? undefined : end)
        .map(({ text }) => text)
        .join(''),
    };
  });
}

const unwrapped = (text) => text.replaceAll(/\s+/g, ' ');

/** The `kubectl` commands in code blocks and code spans, without their comments. */
function commandsIn(text) {
  const blocks = [...text.matchAll(/^```sh\n(.*?)^```/gms)].flatMap(([, block]) => block.split('\n'));
  const spans = [...text.replaceAll(/^```.*?^```/gms, '').matchAll(/`([^`]+)`/g)].map(([, span]) => span);
  const lines = [...blocks, ...spans].map((line) => unwrapped(line).replace(/ #.*/, ''));
  return [...new Set(lines.filter((line) => line.startsWith('kubectl ')))];
}

function procedureOf(page, title, text) {
  const linked = [...text.matchAll(/\]\(([\w-]+\.md)?(?:#([^)]+))?\)/g)].map(([, file, anchor]) => {
    const sections = sectionsOf(file ? join(dirname(page), file) : page);
    return sections.find((section) => !anchor || anchorOf(section.title) === anchor)?.text;
  });
  // `words` takes in the sections that it links to.
  return [title, { commands: commandsIn(text), words: unwrapped([text, ...linked].join(' ')) }];
}

const rowsIn = (table) => [...table.matchAll(/^\| (.*?) +\| (.*?) +\|$/gm)].slice(2);

export const PROCEDURES = new Map(
  PAGES.flatMap((page) =>
    sectionsOf(page)
      .filter(({ depth }) => depth > 1)
      .flatMap(({ title, text }) =>
        title === 'Tasks'
          ? rowsIn(text).map(([, task, steps]) => procedureOf(page, task, steps))
          : [procedureOf(page, title, text)],
      ),
  ),
);
