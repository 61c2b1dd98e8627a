import * as assert from 'uvu/assert';
import { Fault } from '../../../../api/fault.ts';
import { HSM_ISSUERS } from '../../../../api/kube/resource.ts';
import { syncIssuer } from '../../../../hooks/controllers/hsmissuer/sync.ts';
import { syncSigningRequest } from '../../../../hooks/controllers/signingrequest/sync.ts';
import { suite } from '../../../suite.ts';
import { digest, meta, NOW, readyOf } from '../../objects.ts';

const test = suite('the hooks of an issuer');
const DAY_MS = 86_400_000;
const memberOf = (name) => ({ id: name, serial: name, key: `key-${name}` });

/** Each of `present`, `members` and `revoked` is a word of tokens' letters. */
function sync(status, present, { members = 'AB', revoked = '', days = 0, failing = '' } = {}) {
  const issuer = { metadata: meta('/lab'), spec: {}, status };
  const answerOf = (name) =>
    failing.includes(name)
      ? new Fault('TokenFailed', 'it failed')
      : { keyId: name, roots: [{ id: name, certificate: name, notAfter: '2099-01-01T00:00:00Z' }] };
  const survey = {
    roster: {
      members: [...members].map(memberOf),
      revoked: [...revoked].map((name) => ({ ...memberOf(name), id: 'random' })),
    },
    members: [...present].map((name) => ({ member: memberOf(name), answer: answerOf(name) })),
    outage: present ? undefined : new Fault('NoToken', 'none'),
    reissue: [],
  };
  const targets = {
    owner: { resource: HSM_ISSUERS, parent: issuer, digest },
    targets: [],
    formerChildren: [],
    orphanedTargets: [],
  };
  return syncIssuer({ ...targets, issuer, survey, now: new Date(NOW.getTime() + days * DAY_MS) });
}
const first = sync(undefined, 'BA').status;
const joined = sync(first, 'ABC', { members: 'ABC' }).status;

for (const [when, decision, expected] of [
  ['at first', sync(undefined, 'BA'), ['AB', 'Signing']],
  ['with one token away', sync(first, 'B'), ['AB', 'Signing']],
  ['with one token failing', sync(first, 'AB', { failing: 'A' }), ['AB', 'Signing']],
  ['with every token away', sync(first, ''), ['AB', 'NoToken']],
  ['with only a newcomer', sync(joined, 'C', { members: 'ABC', days: 0.9 }), ['ABC', 'RootNotTrusted']],
  ['with only a newcomer, a day later', sync(joined, 'C', { members: 'ABC', days: 1 }), ['ABC', 'Signing']],
  ['once a token is forgotten', sync(first, 'A', { members: 'A' }), ['AB', 'Signing']],
  [
    '399 days after that',
    sync(sync(first, 'A', { members: 'A' }).status, 'A', { members: 'A', days: 399 }),
    ['A', 'Signing'],
  ],
  ['once a token is revoked', sync(first, 'A', { members: 'A', revoked: 'B' }), ['A', 'Signing']],
])
  test(`${when}, the bundle and the reason are ${expected.join(' and ')}`, () =>
    assert.equal([decision.status.caBundle, readyOf(decision).reason], expected));

test('an unchanged pool gives an unchanged status', () =>
  assert.equal(sync(joined, 'ABC', { members: 'ABC', days: 0.5 }).status, joined));

const holds = (type, reason = type) => ({ type, status: 'True', reason });
const [APPROVED, FAILED] = [holds('Approved'), { type: 'Ready', status: 'False', reason: 'Failed' }];
for (const [what, request, outcome, expected] of [
  ['that is not approved', { conditions: [] }, undefined, 'nothing'],
  ['for another signer', { issuer: undefined }, undefined, 'nothing'],
  ['that has its certificate', { certificate: 'a' }, undefined, 'nothing'],
  ['that has failed', { conditions: [APPROVED, FAILED] }, undefined, 'nothing'],
  ['that is approved and denied', { conditions: [APPROVED, holds('Denied', 'x')] }, undefined, 'Denied'],
  ['that is approved', {}, undefined, 'sign'],
  ['in an outage', {}, new Fault('NoToken', 'none'), 'Pending'],
  ['outside the rules', {}, new Fault('NotAllowed', 'no'), 'Failed'],
  ['that was signed', {}, { chain: 'a', caBundle: 'b' }, 'Issued'],
])
  test(`a request ${what} gets: ${expected}`, () => {
    const whole = {
      kind: 'CertificateRequest',
      metadata: meta('shop/a'),
      issuer: 'lab',
      conditions: [APPROVED],
      ...request,
    };
    const { write, effects } = syncSigningRequest({ request: whole, outcome, now: NOW });
    assert.is(write ?? effects?.[0].status.conditions.at(-1).reason ?? 'nothing', expected);
  });

test.run();
