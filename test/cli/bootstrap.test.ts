import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { seal } from '../../platform/envelope.ts';
import { plugin } from '../command.ts';
import { suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite('before there is a cluster');
const WAYS = {};
let sealed;

test.before(async () => {
  const { hsm, cwd } = await directToken();
  await hsm(['create', 'flux/git', '--from-literal', 'key=one\n"two"', '--from-literal', 'user=é']);
  const [identity, poolKey] = [await generateIdentity(), await generateIdentity()];
  writeFileSync(join(cwd, 'key.txt'), identity);
  // A token outside a cluster has no pool identity, so one comes from an earlier pool's backup.
  const recipients = [await identityToRecipient(identity)];
  const identities = (await seal('identities', JSON.stringify([poolKey]), recipients)).toString('base64');
  const earlier = { format: 2, createdAt: new Date().toISOString(), secrets: [], identities };
  writeFileSync(join(cwd, 'earlier.age'), await seal('backup', JSON.stringify(earlier), recipients));
  await hsm('restore earlier.age --identity key.txt');
  await hsm(`backup backup.age --recipient ${recipients[0]}`);
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'api', namespace: 'shop' },
    type: 'kubernetes.io/basic-auth',
    stringData: { password: 'sealed' },
  };
  sealed = (
    await plugin([], {})(`seal --recipient ${await identityToRecipient(poolKey)}`, { input: JSON.stringify(secret) })
  ).output;
  WAYS.token = [hsm, ''];
  WAYS.backup = [
    plugin([], { cwd, env: { KUBECONFIG: join(cwd, 'none') } }),
    ' --backup backup.age --identity key.txt',
  ];
});

for (const way of ['token', 'backup']) {
  const run = async (command, input) => (await WAYS[way][0](command + WAYS[way][1], { input })).output;
  const refused = (command, input, code, message) =>
    WAYS[way][0].refused(command + WAYS[way][1], code, message, { input });

  test(`with a ${way}, inject fills each reference and changes nothing else`, async () => {
    const input = '\uFEFF# ☃ $1\r\na: hsm+json://flux/git#key\r\nb: hsm+base64://flux/git#user, hsm://flux/git#user.';
    assert.is(await run('inject', input), '\uFEFF# ☃ $1\r\na: "one\\n\\"two\\""\r\nb: w6k=, é.');
  });

  test(`with a ${way}, inject prints nothing if a reference is wrong`, async () => {
    for (const [reference, code, message] of [
      ['hsm://flux/git#other', 3, 'line 2: "flux/git" has no key'],
      ['hsm://flux/other#key', 3, /line 2: .*no secret at/],
      ['hsm://flux/git', 1, 'line 2: write hsm://PATH#KEY'],
      ['hsm+hex://flux/git#key', 1, 'line 2: write hsm://PATH#KEY'],
    ])
      assert.is((await refused('inject', `hsm://flux/git#user\n${reference}`, code, message)).output, '');
  });

  test(`with a ${way}, sealed values open for their own object, and render prints the whole Secret`, async () => {
    const { type, stringData } = parse(await run('unseal', sealed));
    assert.equal([type, stringData], ['kubernetes.io/basic-auth', { password: 'sealed' }]);
    await refused('unseal', sealed.replace('name: api', 'name: other'), 1, 'not sealed for shop/other');
    const whole = parse(
      await run('render --adopt', `${sealed}    - { path: flux/git, keys: [user], rename: { user: username } }\n`),
    );
    assert.equal([whole.type, whole.stringData], [type, { password: 'sealed', username: 'é' }]);
    assert.is(whole.metadata.annotations['hsm.j5t.io/adopt'], 'api');
  });
}

test('a value of another pool is told of restore, and a cluster opens none', async () => {
  await (await directToken()).hsm.refused('unseal', 1, 'kubectl hsm restore', { input: sealed });
  await plugin([], {}).refused('unseal', 1, 'give --module', { input: sealed });
});

test.run();
