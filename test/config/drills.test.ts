// The drills are too slow for every run. This keeps them in step with the pages.
import { readdirSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { packagePath } from '../../platform/package.ts';
import { suite } from '../suite.ts';
import { PROCEDURES } from '../worst-day/procedures.ts';
import { ALERTS } from './alerts.ts';
import { read } from './written.ts';

const test = suite('the drills');

const STRING = /'([^'\n]*)'|"([^"\n]*)"/g;
const stringsIn = (source) => [...source.matchAll(STRING)].map(([, single, double]) => single ?? double);

/** Each drill's procedures, and the text that it takes from them. */
const DRILLS = readdirSync(packagePath('test/worst-day'))
  .flatMap((file) =>
    read(`test/worst-day/${file}`)
      .split(/^drill\(/m)
      .slice(1),
  )
  .map((source) => ({
    titles: stringsIn(source.slice(0, source.indexOf(']'))),
    quoted: (source.match(new RegExp(`(?<=page\\.\\w+\\(\\s*)(${STRING.source})`, 'g')) ?? []).flatMap(stringsIn),
  }));

test('each procedure of the runbook and the operations page has a drill, and each drill a procedure', () => {
  for (const title of [...ALERTS.map(({ alert }) => alert), 'add a token']) assert.ok(PROCEDURES.has(title), title);
  assert.equal([...new Set(DRILLS.flatMap(({ titles }) => titles))].toSorted(), [...PROCEDURES.keys()].toSorted());
});

test('each command of a procedure is in one of its drills', () => {
  assert.ok(PROCEDURES.get('When something is wrong').commands.includes('kubectl hsm doctor'));
  for (const [title, { commands }] of PROCEDURES) {
    const quoted = DRILLS.filter(({ titles }) => titles.includes(title)).flatMap((drill) => drill.quoted);
    assert.equal(
      commands.filter((command) => !quoted.includes(command)),
      [],
      title,
    );
  }
});

test('what a drill quotes is still in its procedures, or in a section that they link to', () => {
  for (const { titles, quoted } of DRILLS) {
    const words = titles.map((title) => PROCEDURES.get(title)?.words).join();
    assert.equal(
      quoted.filter((text) => !words.includes(text)),
      [],
      `${titles}`,
    );
  }
});

test.run();
