import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { LEAK_MIB, leakIn } from '../chaos/growth.ts';
import { violationIn } from '../chaos/history.ts';
import { seeded } from '../seeded.ts';
import { suite } from '../suite.ts';

const test = suite("the chaos run's checks");
const OUTCOMES = { W: 'acknowledged', U: 'unconfirmed', X: 'refused' };

/** `Wa 0-1` is an acknowledged write of `a` from 0 to 1. U is an unconfirmed write, X a refused one, and R a read. */
function historyOf(text) {
  const all = [...text.matchAll(/(\w)(\w) (\d+)-(\d+)/g)].map(([, kind, value, began, ended]) => ({
    value,
    began: Number(began),
    ended: Number(ended),
    outcome: OUTCOMES[kind],
  }));
  return { writes: all.filter(({ outcome }) => outcome), reads: all.filter(({ outcome }) => !outcome) };
}

for (const [what, text] of Object.entries({
  'reads during a write see the old value, then the new': 'Wa 0-1, Wb 2-9, Ra 3-4, Rb 5-6',
  'concurrent writes take effect in either order': 'Wa 0-5, Wb 1-4, Rb 2-3, Ra 6-7',
  'a slow read ends after a newer one': 'Wa 0-1, Ra 2-9, Wb 3-4, Rb 5-6',
  'an unconfirmed write takes effect late': 'Wa 0-1, Ub 2-3, Ra 4-5, Rb 6-7',
  'an unconfirmed write never does': 'Wa 0-1, Ub 2-3, Ra 4-5, Wc 6-7, Rc 8-9',
  'an unconfirmed write follows one that began before it failed': 'Ua 0-4, Wb 1-2, Rb 5-6, Ra 7-8',
}))
  test(`a history passes where ${what}`, () => assert.is(violationIn(historyOf(text)), undefined));

for (const [what, [text, message]] of Object.entries({
  'an acknowledged write is lost': ['Wa 0-1, Wb 2-3, Ra 4-5', /write of b .* came before a read of a/],
  'a failed write follows a later one': ['Ua 0-1, Wb 2-3, Ra 4-5', /unconfirmed write of a .* came before the ack/],
  'reads go back during a write': ['Wa 0-1, Wb 2-9, Rb 3-4, Ra 5-6', /read of b .* came before a read of a/],
  'an unconfirmed write shows and goes': ['Wa 0-1, Ub 2-3, Rb 4-5, Ra 6-7', /read of b .* came before a read of a/],
  'readers disagree on concurrent writes': ['Wa 0-3, Wb 1-2, Ra 4-5, Rb 6-7', /came before/],
  'a refused write shows': ['Wa 0-1, Xb 2-3, Rb 4-5', /saw the refused write/],
  'a read sees the future': ['Ra 0-1, Wa 2-3', /saw the acknowledged write/],
  'a read sees what was never written': ['Wa 0-1, Rz 2-3', /nobody wrote/],
}))
  test(`a history fails where ${what}`, () => assert.match(violationIn(historyOf(text)) ?? 'passed', message));

/** The definition itself: it tries every order. An unconfirmed write may also be left out. */
function hasOrder(left, current) {
  const mustPrecede = (a, b) => a.ended < b.began && (a.outcome !== 'unconfirmed' || b.outcome === 'acknowledged');
  if (left.length === 0) return true;
  return left.some((next) => {
    const rest = left.filter((other) => other !== next);
    if (next.outcome === 'unconfirmed' && hasOrder(rest, current)) return true;
    if (rest.some((other) => mustPrecede(other, next))) return false;
    return (next.outcome || next.value === current) && hasOrder(rest, next.value);
  });
}

test('on small random histories, it agrees with a search of every order', () => {
  const span = fc.tuple(fc.nat(12), fc.nat(5)).map(([began, length]) => `${began}-${began + length}`);
  const write = (value) => fc.tuple(fc.constantFrom('W', 'U'), span).map(([kind, times]) => `${kind}${value} ${times}`);
  const read = fc.tuple(fc.constantFrom('a', 'b', 'c'), span).map(([value, times]) => `R${value} ${times}`);
  const texts = fc.tuple(write('a'), write('b'), write('c'), fc.array(read, { maxLength: 3 })).map(String);
  const verdicts = fc.sample(texts, { numRuns: 3000, seed: 1 }).map((text) => {
    const history = historyOf(text);
    const expected = hasOrder([...history.writes, ...history.reads]);
    assert.is(violationIn(history) === undefined, expected, text);
    return expected;
  });
  assert.ok([true, false].every((verdict) => verdicts.filter((each) => each === verdict).length > 500));
});

test('5 MiB an hour shows as a leak in a quarter of an hour, and warming up, noise and a step do not', () => {
  const random = seeded(1);
  const leakOf = (growth) =>
    leakIn(
      Array.from({ length: 150 }, (_, at) => ({
        at: at * 6000,
        live: 40 + growth(at / 10) + 0.2 * random() + (random() < 0.1 ? 5 : 0),
      })),
    );
  assert.ok(leakOf((minutes) => (5 * minutes) / 60) > LEAK_MIB);
  for (const growth of [() => 0, (minutes) => 8 * (1 - Math.exp(-minutes / 2)), (minutes) => (minutes > 4 ? 3 : 0)])
    assert.ok(leakOf(growth) < LEAK_MIB, `${growth}`);
});

test.run();
