import * as assert from 'uvu/assert';
import { loadKeys } from '../../../hooks/runtime/keys.ts';
import { fails, suite } from '../../suite.ts';

const test = suite("the operator's own keys");

const load = (text) => loadKeys({ get: async () => ({ data: { token: btoa(text), key: btoa(text) } }) }, 'ours');

test('a hook token that was made by hand loses its line ending', async () => {
  assert.is((await load('sixteen-characters\r\n')).hookToken, 'sixteen-characters');
});

test('one that is short, or could never match a header, is refused by name', async () => {
  await fails(load('short'), 'InvalidInput', 'ours/hsm-secrets-hook-token needs 16');
  for (const text of ['correct horse battery', 'two-long-lines\nof-token'])
    await fails(load(text), 'InvalidInput', 'ours/hsm-secrets-hook-token has a space');
});

test.run();
