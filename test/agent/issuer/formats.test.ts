// The token is a FAKE that holds the fixture's key in software, under the fixture's label.
import { readFileSync } from 'node:fs';
import { p256 } from '@noble/curves/nist.js';
import * as assert from 'uvu/assert';
import { Authority } from '../../../agent/issuer/authority.ts';
import { packagePath } from '../../../platform/package.ts';
import { requestFor, verdictOn } from '../../openssl.ts';
import { suite } from '../../suite.ts';

const test = suite("an issuer's record");

test('version 1 gives its root, and signs under it, with no write', async () => {
  const { name, spec, label, path, testKey, record, writtenAt } = JSON.parse(
    readFileSync(packagePath('test/fixtures/issuer-1/lab.json'), 'utf8'),
  );
  const secret = Buffer.from(testKey, 'hex');
  const calls = {
    publicKeys: (asked) => (asked === label ? [Buffer.from(p256.getPublicKey(secret, false))] : []),
    sign: (_label, _point, digest) => Buffer.from(p256.sign(digest, secret, { prehash: false })),
  };
  const session = {
    exclusively: (work) => work(),
    module: { call: async (operation, _handle, ...args) => calls[operation](...args) },
  };
  const store = { system: (asked) => asked === path && { data: { json: btoa(JSON.stringify(record)) } } };
  const authority = new Authority({ session, storage: { store } }, name, spec, { now: () => writtenAt });
  const { roots } = await authority.roots();
  assert.equal(
    roots.map(({ certificate }) => certificate),
    [record.roots[0].certificate],
  );
  const { chain } = await authority.sign({ request: requestFor('DNS:a.lab.example'), requester: {}, usages: [] }, [
    roots[0].id,
  ]);
  assert.is(verdictOn(chain, roots[0].certificate, '-no_check_time'), 'OK');
});

test.run();
