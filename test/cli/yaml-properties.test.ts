import * as assert from 'uvu/assert';
import { parseYamlFile } from '../../cli/input/document.ts';
import { fails, suite } from '../suite.ts';

const test = suite('YAML values that start as a tag or an anchor does');

const secretWith = (value) => `apiVersion: v1\nkind: Secret\nmetadata: { name: db }\nstringData:\n  key: ${value}\n`;

for (const value of ['!Secr3t', '!Secr3t sesame', '!!Secr3t', '! Secr3t', '&Secr3t', '&Secr3t sesame'])
  test(`${value} is refused without being quoted, and is kept whole in quotes`, async () => {
    for (const text of [`key: ${value}\n`, secretWith(value)]) {
      const { message } = await fails(() => parseYamlFile(text, 'f'), 'InvalidInput', 'quote a value that starts with');
      assert.not.match(message, 'Secr3t');
    }
    assert.equal(parseYamlFile(`key: '${value}'\n`, 'f'), [['key', value]]);
  });

test('an anchor that is used, and a standard tag, work', () => {
  const entries = parseYamlFile('a: &same one\nb: *same\nc: !!str 007\n', 'f');
  assert.equal(Object.fromEntries(entries), { a: 'one', b: 'one', c: '007' });
});

test.run();
