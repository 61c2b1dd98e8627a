import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { choose, clashOf } from '../../../../hooks/controllers/kmssecret/choice.ts';
import { shapeFor } from '../../../../hooks/controllers/kmssecret/targets.ts';
import { textsOf } from '../../../../hooks/providers/access/server-access.ts';
import { snapshotOf } from '../../../../hooks/providers/infisical/provider.ts';
import { suite } from '../../../suite.ts';
import { digest, meta } from '../../objects.ts';

const test = suite("what a KMSSecret's target takes");
const at = { kind: 'Secret', namespace: 'shop', name: 'db' };
const entriesOf = (values) => values && Object.entries(values).map(([key, value]) => ({ key, value, path: '/' }));
const LISTED = { listed: { folders: [] } };
const LOST = new Fault('PermissionDenied', 'the identity may no longer read "B"');

/** The data that the target gets, or the reason why it keeps its own, and the reason of KeyClash. */
function outcome({ holds, lists, byFirstImport, doubt, status, template }) {
  const parent = { metadata: meta('shop/db'), status };
  const data = Object.fromEntries(Object.entries(holds ?? {}).map(([key, value]) => [key, btoa(value)]));
  const target = { at, template, found: holds && { metadata: meta('shop/db'), data } };
  const listing = { entries: entriesOf(lists), firstImportEntries: entriesOf(byFirstImport) };
  const build = (snapshot = snapshotOf(listing.entries)) => shapeFor(parent, target, snapshot, digest);
  const choice = choose(parent, target, { listing }, doubt, build);
  const clash = clashOf(listing, [choice]);
  return [choice.shape?.reason ?? (choice.shape && textsOf(choice.shape.data)), ...(clash ? [clash.reason] : [])];
}

const lost = { holds: { A: '1', B: '2' }, lists: { A: '1' }, status: LISTED };
const clash = { lists: { A: 'last' }, byFirstImport: { A: 'first' } };
const kept = { ...LISTED, targets: [{ ...at, firstImportWins: true }] };

for (const [name, given, ...wanted] of [
  ['a deleted key goes', lost, { A: '1' }],
  ['a key that the role has lost stays', { ...lost, doubt: LOST }, 'PermissionDenied'],
  ['nothing is written until the server has been asked', { ...lost, doubt: 'unasked' }, undefined],
  ['deleting the target accepts the loss', { ...lost, doubt: LOST, holds: undefined }, { A: '1' }],
  ['so does removing the key from it', { ...lost, doubt: LOST, holds: { A: '1' } }, { A: '1' }],
  [
    'a template that never used the key is not held back',
    { ...lost, doubt: LOST, holds: { out: '1' }, template: { data: { out: '{{ .A.Value }}' } } },
    { out: '1' },
  ],
  ['with no record of its keys, a target is not emptied', { holds: { A: '1' }, lists: {} }, 'PathNotFound'],
  ['a new target takes the last import', clash, { A: 'last' }],
  ['an import that is added later wins', { ...clash, holds: { A: 'first' }, status: LISTED }, { A: 'last' }],
  ['an upgrade keeps the first import', { ...clash, holds: { A: 'first' } }, { A: 'first' }, 'FirstImportKept'],
  ['and goes on following it', { ...clash, holds: { A: 'old' }, status: kept }, { A: 'first' }, 'FirstImportKept'],
  ['until the target is deleted', { ...clash, status: kept }, { A: 'last' }],
]) {
  test(name, () => assert.equal(outcome(given), wanted));
}

test.run();
