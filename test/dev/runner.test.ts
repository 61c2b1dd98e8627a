import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { getPriority } from 'node:os';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { packagePath } from '../../platform/package.ts';
import { execute } from '../command.ts';
import { eventually, scratch, suite } from '../suite.ts';

const test = suite('the test runner');
const PASSES = `test('passes', String); test.run();`;

/** Writes throw-away test files, and runs the targets among them. A file may `note` a line, and wait until one is `noted`. */
async function run(files, targets, env) {
  const dir = scratch();
  const notes = join(dir, 'notes');
  const head = `
    import { appendFileSync, readFileSync } from 'node:fs';
    import { getPriority } from 'node:os';
    import { eventually, suite } from ${JSON.stringify(packagePath('test/suite.ts'))};
    const test = suite('throw-away');
    const note = (line) => appendFileSync(${JSON.stringify(notes)}, line + '\\n');
    const noted = (line) => eventually(() => readFileSync(${JSON.stringify(notes)}, 'utf8').includes(line), 100_000);`;
  writeFileSync(join(dir, 'package.json'), '{"type":"module"}');
  writeFileSync(notes, '');
  for (const [name, source] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, `${name}.test.ts`), head + source);
  }
  const args = ['--import', 'tsx', packagePath('test/run.ts'), ...targets.map((target) => join(dir, target))];
  const options = { cwd: packagePath(), env: { ...process.env, ONLY: '', ...env } };
  const { code, output } = await execute(process.execPath, args, options);
  const lines = output.trim().split('\n');
  return { code, output, last: lines.at(-1), notes: readFileSync(notes, 'utf8').trim().split('\n') };
}

test('each way in which a file goes wrong is counted and named, and the files after it still run', async () => {
  const { code, output, last } = await run(
    {
      'unit/a-empty': '',
      'unit/b-fails': `test('fails', () => JSON.parse('')); ${PASSES}`,
      'unit/b-waits': `test('waits', () => noted('beside'));
        test.alongside('fails', async () => JSON.parse(note('beside'))); test.run();`,
      'unit/c-before': `test.before(() => JSON.parse('')); ${PASSES}`,
      'unit/d-after': `test.after(() => { throw new Error('the last hook threw'); }); ${PASSES}`,
      'unit/e-exits': `test('exits', () => process.exit(0)); test.run();`,
      'unit/f-skipped': `test('skipped', String); test.run('no such device');`,
      'unit/g-unclean': `process.on('exit', () => (process.exitCode = 3)); ${PASSES}`,
    },
    ['unit', 'absent'],
  );
  assert.equal([last, code], ['3 passed, 8 failed', 1]);
  for (const text of [
    'a-empty.test.ts ran no test',
    /b-fails.test.ts failed 1 of 2\n +FAIL .*"fails"\n +Unexpected end of JSON/,
    'b-waits.test.ts failed 1 of 2',
    'c-before.test.ts failed 1 of 1',
    'd-after.test.ts ended before its tests did',
    'the last hook threw',
    'e-exits.test.ts ended before its tests did',
    /g-unclean.* did not end cleanly/,
    'absent has no test file',
  ])
    assert.match(output, text);
});

test('a process that lingers is ended, and fails', async () => {
  const files = { one: `setInterval(String, 1000); ${PASSES}` };
  const { code, output, last } = await run(files, ['one.test.ts'], { TEST_EXIT_MS: '1' });
  assert.equal([last, code], ['1 passed, 1 failed', 1]);
  assert.match(output, 'one.test.ts left something running');
});

test('files with a stack take turns in the order given, beside the others, and no output is mixed', async () => {
  const file = (name, work) => `
    test('chosen', async () => {
      console.log('${name} begins');
      note('${name} begins at ' + getPriority());
      ${work};
      console.log('${name} ends');
      note('${name} ends');
    });
    test.run();`;
  const { code, output, last, notes } = await run(
    {
      'slow/z': file('first', `await noted('unit ends')`),
      'e2e/a': file('second', ''),
      'unit/a': file('unit', `await noted('first begins')`),
      'unit/b': PASSES,
    },
    ['slow', 'e2e', 'unit'],
    { ONLY: 'chosen' },
  );
  assert.equal([last, code], ['3 passed, 0 failed', 0]);
  const usual = getPriority();
  assert.equal(
    notes.filter((line) => !line.startsWith('unit')),
    [`first begins at ${usual}`, 'first ends', `second begins at ${usual}`, 'second ends'],
  );
  assert.ok(notes.includes(`unit begins at ${Math.min(usual + 5, 19)}`));
  assert.match(output, /slow\/z\.test\.ts \([\d.]+ s\)\n.*first begins\nfirst ends\n/);
});

test('`eventually` waits through undefined, and `eventually.passes` through a throw', async () => {
  const answers = [undefined, null, false, 'there'];
  assert.is(await eventually(() => answers.shift()), 'there');
  assert.match(await eventually(() => undefined, 0).catch(String), 'still undefined');
  let tries = 0;
  await eventually.passes(() => assert.is(++tries, 3));
  assert.is(tries, 3);
});

test.run();
