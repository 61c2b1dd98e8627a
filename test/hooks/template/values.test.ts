import * as assert from 'uvu/assert';
import { fails, suite } from '../../suite.ts';
import { rendered } from './cases.ts';

const test = suite('values in templates');

for (const digits of [
  '7',
  '999999',
  '1000000',
  '40417788',
  '-40417788',
  '9007199254740993',
  '123456789012345678901234',
])
  test(`the integer ${digits} keeps its digits`, () => {
    const template = '{{ $j := fromJson .j }}{{ $j.n }} {{ toYaml $j }} {{ toJson $j }} {{ $j.n | quote }}';
    assert.is(rendered(template, { j: `{"n":${digits}}` }), `${digits} "n": ${digits} {"n":${digits}} "${digits}"`);
  });

test('digits in a string or a fraction are left as they are', () => {
  const j = '{"1234567":"a\\"12345678","x":0.12345678}';
  assert.is(rendered('{{ fromJson .j | toJson }}', { j }), j);
});

test('htpasswd takes an algorithm, and hexdec takes only pairs of digits', async () => {
  assert.is(rendered('{{ htpasswd "ann" "pw" "sha" }}'), 'ann:{SHA}GpHWL3ymc5liWkNopqtdSjuqYHM=');
  assert.match(rendered('{{ htpasswd "ann" "pw" "bcrypt" }}'), /^ann:\$2a\$10\$/);
  await fails(() => rendered('{{ htpasswd "ann" "pw" "md5" }}'), 'TemplateFailed', 'algorithm');
  assert.is(rendered('{{ hexdec "6869" }}'), 'hi');
  for (const digits of ['686', '68zz'])
    await fails(() => rendered(`{{ hexdec "${digits}" }}`), 'TemplateFailed', 'pairs');
});

test.run();
