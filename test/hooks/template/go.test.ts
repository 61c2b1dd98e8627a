import * as assert from 'uvu/assert';
import { suite } from '../../suite.ts';
import { answerOf, attempt, digestOf, fixture, generatedCases, VALUES, writtenCases } from './cases.ts';

const test = suite('templates beside Go');
const cases = [...writtenCases(), ...generatedCases()];
const [digest, ...answers] = String(fixture('go-answers.txt')).trimEnd().split('\n');

/** Go's answer to this one is long, and so only a digest. */
const THREE_BAD_TEXTS = '{{ b64dec "aGk" }}|';
/** Where Sprig's decoders give their error as the result, ours fail. A long integer in JSON keeps its digits. */
const expectedOf = ({ template }, answer) =>
  /illegal base(32|64) data/.test(answer) || template.startsWith(THREE_BAD_TEXTS)
    ? '!'
    : answer.replace('[1.2345678e+07 100 ', '[12345678 100 ');

test('Go has answered exactly these cases', () => {
  assert.is(digestOf(JSON.stringify([cases, VALUES])), digest, 'the cases changed; see docs/templates.md');
  assert.is(answers.length, cases.length);
  assert.ok(writtenCases().length >= 300);
});

for (const group of new Set(cases.map((each) => each.group))) {
  test(`${group}: the bytes are Go's, or both fail`, () => {
    for (const [at, each] of cases.entries()) {
      if (each.group === group) assert.is(answerOf(attempt(each)), expectedOf(each, answers[at]), each.template);
    }
  });
}

test.run();
