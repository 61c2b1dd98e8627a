import { chmodSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { armor, generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { openValue, resealValue, sealValue } from '../../agent/envelope/sealed-value.ts';
import { resealFiles } from '../../cli/reseal.ts';
import { fails, scratch, suite } from '../suite.ts';

const test = suite('reseal');
const [past, current, stranger] = await Promise.all([0, 1, 2].map(() => generateIdentity()));
const object = { namespace: 'shop', name: 'db' };
const sealedTo = async (identity, value = 'hunter2') =>
  sealValue(Buffer.from(value), [await identityToRecipient(identity)], 'shop/db');
const openers = { all: [past, current], current: [current], past: [past] };
const pool = {
  resealValue: async ({ sealed }) => ({
    sealed: await resealValue(sealed, [await identityToRecipient(current)], openers),
  }),
};
const reseal = (...files) => resealFiles({ output: 'text' }, pool, files);
function saved(content, name = 'a.yaml') {
  const file = join(scratch(), name);
  writeFileSync(file, content);
  return file;
}
const indented = (text) => text.trimEnd().replaceAll(/^/gm, '    ');
const armored = (sealed) => armor.encode(Buffer.from(sealed, 'base64'));

const FORMS = {
  plain: (sealed) => `sealed:\n  key: ${sealed} # a comment\n  next: 1\n`,
  quoted: (sealed) => `sealed: { key: "${sealed}", next: 1 }\n`,
  'wrapped by base64': (sealed) => `sealed:\n  key: |\n${indented(sealed.replaceAll(/.{76}/g, '$&\n'))}\n  next: 1\n`,
  armored: (sealed) => `sealed:\n  key: |\n${indented(armored(sealed))}\n  next: 1\n`,
  'armored, in JSON': (sealed) => JSON.stringify({ sealed: { key: armored(sealed), next: 1 } }),
};
const SAVINGS = {
  '': (text) => text,
  ', with CRLF and a byte-order mark': (text) => `\uFEFF# é ☃\n${text}`.replaceAll('\n', '\r\n'),
};
for (const [form, fileOf] of Object.entries(FORMS))
  for (const [saving, save] of Object.entries(SAVINGS))
    test(`changes a value that is ${form}${saving}, and nothing else, once`, async () => {
      // These lengths give each kind of padding, and a last line that is full or has only padding.
      for (const length of [1, 2, 3, 20, 21, 22, 23]) {
        const value = 'x'.repeat(length);
        const file = saved(save(fileOf(await sealedTo(past, value))));
        await reseal(file);
        const text = readFileSync(file, 'utf8');
        const { key } = parse(text).sealed;
        assert.is(atob(await openValue('key', key, object, [current])), value);
        await fails(openValue('key', key, object, [past]), 'SealRefused');
        const bytes = key.includes('BEGIN') ? armor.decode(key) : Buffer.from(key, 'base64');
        assert.is(text, save(fileOf(Buffer.from(bytes).toString('base64'))));
        await reseal(file);
        assert.is(readFileSync(file, 'utf8'), text);
      }
    });

test("keeps a link, a file's mode, a template, and the key of a SOPS file", async () => {
  const sops = `sops:\n  enc: |\n${indented(armored(await sealedTo(stranger)))}\n`;
  const file = saved(`{{- if .Values.db }}\nkey: ${await sealedTo(past)}\n{{- end }}\n${sops}`);
  const link = join(scratch(), 'link.yaml');
  symlinkSync(file, link);
  chmodSync(file, 0o644);
  await reseal(link);
  const [, sealed, rest] = /key: (\S+)\n(.*)/s.exec(readFileSync(file, 'utf8'));
  assert.equal(
    [atob(await openValue('key', sealed, object, [current])), rest, statSync(file).mode & 0o777],
    ['hunter2', `{{- end }}\n${sops}`, 0o644],
  );
});

test('changes no file if a value does not open, and names its line', async () => {
  const text = FORMS.plain(await sealedTo(past));
  const good = saved(text);
  await fails(reseal(good, saved(FORMS.plain(await sealedTo(stranger)))), 'SealRefused', /line 2: .*other keys/);
  await fails(reseal(good, saved(FORMS.plain((await sealedTo(past)).slice(0, -8)))), 'SealRefused', /cut short/);
  await fails(reseal(good, saved(Buffer.from(`\uFEFF${text}`, 'utf16le'))), 'InvalidInput', /UTF-16/);
  await fails(reseal(good, join(scratch(), 'none.yaml')), 'InvalidInput', /no such file/);
  assert.is(readFileSync(good, 'utf8'), text);
});

test.run();
