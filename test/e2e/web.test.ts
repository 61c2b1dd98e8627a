import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import * as assert from 'uvu/assert';
import { CLUSTER_HSM_SECRETS, HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { newToken, plug, unplug } from '../../dev/tokens.ts';
import { eventually } from '../suite.ts';
import { encoded, hsmDevice, hsmSecret, manifest, MARKER } from './cluster.ts';
import { onStack } from './stack.ts';
import { chromiumPath, launch, PHONE, Visitor } from './web-browser.ts';

const { test: stackTest, stack, run } = onStack('web page', { nodes: 2, tokens: 2 });
const executable = chromiumPath();
const BINARY = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script>"\'&amp;';
const LIST = /\/hsm\/secrets\?/;
let browser;
const visitors = [];

/** Every test also fails on a CSP violation, an uncaught error or a request to another origin. */
const test = (title, body) =>
  stackTest(title, async () => {
    try {
      await body();
    } finally {
      await Promise.all(visitors.splice(0).map((visitor) => visitor.leave()));
    }
  });

async function visit({ token = stack.token, address = `http://${stack.info.api}/`, ...options } = {}) {
  const visitor = await new Visitor().arrive(browser, address, options);
  visitors.push(visitor);
  if (token) await visitor.signIn(token);
  return visitor;
}

const routeOf = (path) => `/hsm/secrets/${encodeURIComponent(path)}`;
const read = async (path, query = '') => (await stack.api('GET', routeOf(path) + query)).data;
const put = async (path, values, metadata) =>
  assert.is((await stack.api('PUT', routeOf(path), { binaryData: encoded(values), metadata })).status, 201);
const poolIs = (check) => eventually(async () => check((await stack.api('GET', '/hsm/pool')).data), 90_000);
const healthy = () =>
  poolIs(
    ({ tokens }) => tokens.filter(({ health, capacity }) => health === 'Healthy' && capacity.maxBytes).length === 2,
  );

async function account(name, role) {
  await stack.kubectl(`-n hsm-secrets create serviceaccount ${name}`);
  if (role)
    await stack.kubectl(
      `-n hsm-secrets create rolebinding ${name} --clusterrole=${role} --serviceaccount=hsm-secrets:${name}`,
    );
  return stack.tokenOf(`hsm-secrets/${name}`);
}

stackTest.before(async () => {
  browser = await launch(executable);
  await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', {
    spec: { pkcs11: { capacity: { objects: 126, bytes: 70_000 } } },
  });
  await healthy();
  await stack.kubectl('create namespace shop');
  const about = { description: 'PostgreSQL for the storefront', labels: { team: 'payments', tier: 'production' } };
  await eventually.passes(() => put('shop/db', { password: 'first' }, about));
  await put('shop/db', { host: 'db.shop.example', password: MARKER, 'client.p12': BINARY }, about);
  for (const path of [
    'ci/registry',
    'ci/signing-key',
    'monitoring/grafana',
    'shared/smtp',
    'shop/payments',
    'shop/tls',
  ])
    await put(path, { key: MARKER });
  await stack.apply(
    hsmSecret('shop/db'),
    hsmSecret('shop/reports', { hsmPath: 'shop/db' }),
    hsmSecret('shop/ingress-cert', { hsmPath: 'shop/tls' }),
    hsmSecret('shop/mailer', { hsmPath: 'shared/smtp' }),
  );
  for (const key of ['shop/db', 'shop/reports', 'shop/ingress-cert']) await stack.reaches(key, 'InSync');
  await stack.reaches('shop/mailer', 'PathNotGranted');
});
stackTest.after(() => browser?.close());

test('/ and /web lead to the page, which has a strict policy and serves only its own files', async () => {
  const get = (path) => fetch(`http://${stack.info.api}${path}`);
  for (const path of ['/', '/web']) assert.is((await get(path)).url, `http://${stack.info.api}/web/`);
  const policy = (await get('/web/')).headers.get('content-security-policy');
  for (const rule of ["default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"])
    assert.match(policy, rule);
  assert.not.match(policy, 'unsafe');
  for (const file of ['main.ts', 'tsconfig.json', 'absent.js', '..%2Frouter.js'])
    assert.is((await get(`/web/${file}`)).status, 404, file);
});

test('a wrong token is refused, a session outlives a reload, and signing out leaves nothing behind', async () => {
  const user = await visit({ token: '' });
  await user.pose('sign-in');
  await user.signIn('not-a-token');
  await user.alerted("the token is not a valid ServiceAccount's");
  await user.signIn(` ${stack.token} `);
  await user.sees('hsm-secrets/kubectl-hsm');
  await user.page.reload();
  await user.open('shop/db');
  const stored = () => user.page.evaluate(() => [localStorage.length, Object.values(sessionStorage).join()]);
  const [local, session] = await stored();
  assert.equal([local, session.includes(stack.token), await user.context.cookies()], [0, false, []]);

  await user.press('Sign out');
  await user.focusIsOn(user.field('ServiceAccount token'));
  assert.equal(await stored(), [0, '']);
  assert.not.match((await user.everything()) + user.page.url(), 'shop');
});

test("the pool shows its health, and each token's role, lag, PIN and capacity", async () => {
  const user = await visit();
  await user.sees('2 of 2 members present');
  const { tokens } = (await stack.api('GET', '/hsm/pool')).data;
  for (const { serialNumber, nodeName, role } of tokens) {
    const row = user.page.getByRole('row').filter({ hasText: serialNumber });
    const cells = await row.getByRole('cell').allTextContents();
    assert.equal(cells.slice(1, 6), [nodeName, 'Healthy', role, 'None', 'Accepted']);
    assert.match(cells[6], /^\d+ secrets, .+ of /);
    assert.is(await row.getByRole('meter').count(), 1);
  }
  await user.pose('start');
});

test('paths are listed with their HSMSecrets, and found by either', async () => {
  const user = await visit();
  await user.sees('shop/mailer (not ready)', user.paths.filter({ hasText: 'shared/smtp' }));
  await user.search('CI/ key');
  await user.lists(['ci/signing-key']);
  await user.search('nothing like it');
  await user.sees('No path matches');
  await user.search('reports');
  await user.lists(['shop/db']);
  await user.open('shop/db');
  assert.equal(await user.region('Used by').getByRole('listitem').allTextContents(), [
    'shop/dbInSync',
    'shop/reportsInSync',
  ]);
});

test('a value is out of the document until it is revealed, and is copied or downloaded unseen', async () => {
  const user = await visit();
  const hidden = async () => {
    for (const form of [MARKER, btoa(MARKER)]) assert.not.match(await user.everything(), form);
  };
  await user.open('shop/db');
  await user.press('Reveal host');
  await user.page.mouse.move(0, 0);
  await user.pose('web');
  await user.press('Copy password');
  await user.told('Copied password');
  assert.is(await user.page.evaluate(() => navigator.clipboard.readText()), MARKER);
  const [download] = await Promise.all([user.page.waitForEvent('download'), user.press('Download client.p12')]);
  assert.equal(readFileSync(await download.path()), BINARY);
  await hidden();

  await user.press('Reveal password');
  assert.is(await user.row('Value of password').textContent(), MARKER);
  await user.press('Hide password');
  await hidden();
  await user.press('Edit');
  await user.row('password').waitFor();
  await hidden();
  await user.retype('host', 'replica.shop.example');
  await user.pose('edit');
});

test('text is readable in the light scheme and in the dark', async () => {
  const luminance = (colour) =>
    colour
      .match(/\d+/g)
      .slice(0, 3)
      .reduce((sum, part, at) => sum + [0.2126, 0.7152, 0.0722][at] * ((part / 255 + 0.055) / 1.055) ** 2.4, 0);
  for (const colorScheme of ['light', 'dark']) {
    const user = await visit({ colorScheme });
    await user.open('shop/db');
    await user.pose(colorScheme);
    const pairs = await user.page.locator('body, h2, .muted, .badge, button').evaluateAll((elements) =>
      elements.map((element) => {
        let behind = element;
        while (getComputedStyle(behind).backgroundColor.startsWith('rgba')) behind = behind.parentElement;
        return [getComputedStyle(element).color, getComputedStyle(behind).backgroundColor];
      }),
    );
    assert.is(luminance(pairs[0][1]) < 0.5, colorScheme === 'dark');
    for (const pair of pairs) {
      const [low, high] = pair.map(luminance).toSorted((a, b) => a - b);
      assert.ok((high + 0.05) / (low + 0.05) >= 4.5, `${pair.join(' on ')} is too faint`);
    }
  }
});

test('a secret is created from typed text, pasted CRLF and a file, and never over one that exists', async () => {
  const user = await visit();
  await user.draft('shop/db', 'typed', ` ${MARKER} é\n`);
  await user.press('Add key');
  await user.pickFile(user.row('New key'), 'huge', Buffer.alloc(2 ** 20 + 1));
  await user.alerted('at most 1 MiB');
  await user.pickFile(user.row('New key'), 'blob.bin', BINARY);
  await user.row('blob.bin').waitFor();
  await user.press('Add key');
  await user.page.keyboard.type('typed');
  await user.page.evaluate(() => navigator.clipboard.writeText('a\r\nb\r\n'));
  await user.field('Value').last().press('Control+V');
  await user.press('Create');
  await user.alerted('the key "typed" is there twice');
  await user.field('Key').last().fill('pasted');
  await user.press('Create');
  await user.alerted('"shop/db" exists already');
  assert.is((await read('shop/db')).data.password, btoa(MARKER));

  await user.field('Path').fill('made/here');
  await user.press('Create');
  await user.told('Saved made/here');
  assert.equal(
    (await read('made/here')).data,
    encoded({ typed: ` ${MARKER} é\n`, 'blob.bin': BINARY, pasted: 'a\r\nb\r\n' }),
  );
  await user.paths.filter({ hasText: 'made/here' }).waitFor();
});

test('an edit keeps every byte and all the metadata that it does not touch', async () => {
  const kept = {
    binary: BINARY,
    empty: '',
    mixed: 'a\r\nb\nc\r',
    opened: '\uFEFFa\r\nb ',
    undone: 'was',
    constructor: 'c',
  };
  const metadata = {
    description: 'two\r\nlines',
    labels: { note: 'a\nb' },
    format: 'pem',
    createdAt: 'then',
    source: 'x',
  };
  await put('edit/exact', { ...kept, crlf: 'a\r\nb\r\n', old: BINARY, gone: 'x' }, metadata);
  const user = await visit();
  await user.edit('edit/exact');
  await user.press('Save');
  await user.told('Nothing in edit/exact has changed');

  await user.press('Edit');
  await user.press('Show and edit', user.row('opened'));
  await user.press('Replace with text', user.row('mixed'));
  await user.retype('undone', 'a slip');
  await user.press('Undo', user.row('undone'));
  await user.retype('crlf', 'a\nb\nc\n');
  await user.field('Key', user.row('old')).fill('renamed');
  await user.press('Remove', user.row('gone'));
  await user.press('Save');
  await user.told('Saved edit/exact');
  const secret = await read('edit/exact');
  assert.equal(secret.data, encoded({ ...kept, crlf: 'a\r\nb\r\nc\r\n', renamed: BINARY }));
  assert.equal(secret.metadata, metadata);

  await user.press('Edit');
  await user.field('Description').fill('');
  await user.press('Remove label');
  await user.press('Save');
  await eventually.passes(async () =>
    assert.equal((await read('edit/exact')).metadata, { format: 'pem', createdAt: 'then', source: 'x' }),
  );
});

test("a concurrent change stops a save, and merging keeps both people's work", async () => {
  await put('edit/shared', { mine: '1', theirs: '1', both: '1', dropped: '1' });
  const user = await visit();
  await user.edit('edit/shared');
  await user.retype('mine', 'mine');
  await user.retype('both', 'mine');
  const theirs = { mine: '1', theirs: '2', both: '2', added: '2' };
  await put('edit/shared', theirs, { description: 'theirs' });
  await user.press('Save');
  await user.alerted('Someone else changed this secret');
  await user.pose('conflict');
  assert.equal((await read('edit/shared')).data, encoded(theirs));
  assert.is(await user.field('Value', user.row('mine')).inputValue(), 'mine');

  await user.press('Merge their changes');
  await user.alerted('You both changed key "both".');
  theirs.added = '3';
  await put('edit/shared', theirs, { description: 'theirs' });
  await user.press('Save');
  await user.press('Merge their changes');
  await user.alerted('You both changed key "both".');
  await user.press('Save');
  await user.told('Saved edit/shared');
  const { data, metadata } = await read('edit/shared');
  assert.equal([data, metadata.description], [encoded({ ...theirs, mine: 'mine', both: 'mine' }), 'theirs']);
});

test('a secret that is deleted under an edit can be saved again whole', async () => {
  await put('edit/vanishing', { a: '1', b: '1' });
  const user = await visit();
  await user.edit('edit/vanishing');
  await user.retype('a', '2');
  await stack.api('DELETE', routeOf('edit/vanishing'));
  await user.press('Save');
  await user.press('Merge their changes');
  await user.alerted('Someone has deleted this secret');
  await user.press('Save');
  await user.told('Saved edit/vanishing');
  assert.equal((await read('edit/vanishing')).data, encoded({ a: '2', b: '1' }));
});

test('unsaved input is not left without asking, by a link, by Back or by signing out', async () => {
  const user = await visit();
  await user.edit('shop/tls');
  await user.retype('key', 'unsaved');
  for (const leave of [() => user.paths.first().click(), () => user.page.goBack(), () => user.press('Sign out')]) {
    await leave();
    await user.answer('Cancel');
    assert.is(await user.field('Value').inputValue(), 'unsaved');
  }
  await eventually.passes(() => assert.match(user.page.url(), 'path=shop/tls'));
  await user.press('Cancel', user.pane);
  await user.answer('Discard');
  await user.button('Edit').waitFor();
});

test('a rollback restores a version from the history, unless the secret has changed meanwhile', async () => {
  const write = async (key) => (await stack.store('past/one', { key })).version;
  const [first, second] = [await write('first'), await write('second')];
  const user = await visit();
  await user.open('past/one');
  await write('third');
  await user.press(`Roll back to version ${first}`);
  await user.answer('Roll back');
  await user.press('Read it again');
  await user.press(`Roll back to version ${second}`);
  await user.answer('Roll back');
  await user.told(`Restored version ${second}`);
  assert.equal((await read('past/one')).data, encoded({ key: 'second' }));
});

test('a deletion names the HSMSecrets, needs the path typed, spares an unseen version, and can be rolled back', async () => {
  await stack.store('default/doomed', { key: 'seen' });
  const user = await visit();
  const confirm = async () => {
    await user.press('Delete', user.pane);
    const dialog = user.page.getByRole('dialog');
    await user.sees('default/doomed', dialog.getByRole('listitem'));
    assert.ok(await user.button('Delete', dialog).isDisabled());
    await dialog.getByRole('textbox').fill('default/doomed');
    await user.pose('delete');
    await user.answer('Delete');
  };
  await user.open('default/doomed');
  await stack.deliver('default/doomed', { key: 'unseen' });
  await confirm();
  await user.alerted('Could not delete');
  assert.equal((await read('default/doomed')).data, encoded({ key: 'unseen' }));
  await user.press('Read it again');
  await confirm();
  await user.told('Deleted default/doomed');
  assert.is((await stack.api('GET', routeOf('default/doomed'))).status, 404);
  await user.paths.filter({ hasText: 'default/doomed' }).waitFor({ state: 'detached' });

  await user.page.goBack();
  await user.alerted('there is no secret at "default/doomed"');
  await user.pose('deleted');
  await user.page.getByRole('button', { name: 'Roll back to version' }).click();
  await user.answer('Roll back');
  await user.told('Restored version');
  assert.equal((await read('default/doomed')).data, encoded({ key: 'unseen' }));
});

test('markup stays text: refused in a path or a key, and stored in a description, a label or a value', async () => {
  const user = await visit();
  const inert = async () => assert.is(await user.page.locator('main img, main script').count(), 0);
  await user.draft(MARKUP, MARKUP, MARKUP);
  await user.field('Description').fill(MARKUP);
  await user.press('Add label');
  for (const name of ['Label name', 'Label value']) await user.field(name).fill(MARKUP);
  await user.press('Create');
  await user.alerted(`Could not save "${MARKUP}"the path: a path is names of`);
  await inert();
  await user.field('Path').fill('markup');
  await user.press('Create');
  await user.alerted(`${MARKUP}: a key is letters`);
  await inert();
  await user.pose('markup');

  await user.field('Key').fill('key');
  await user.press('Create');
  await user.press('Reveal key');
  assert.is(await user.pane.getByText(MARKUP, { exact: true }).count(), 3);
  await inert();
  const { data, metadata } = await read('markup');
  assert.equal([data, metadata], [encoded({ key: MARKUP }), { description: MARKUP, labels: { [MARKUP]: MARKUP } }]);

  await user.page.goto(`${user.page.url().split('#')[0]}#path=${encodeURIComponent(MARKUP)}`);
  await user.alerted('a path is names of');
  assert.is(await user.pane.getByRole('heading', { level: 2 }).textContent(), MARKUP);
  await inert();
});

test('a write that is no longer allowed is refused with the fix and the input stays, and no role sees nothing', async () => {
  const writer = await visit({ token: await account('writer', 'hsm-secrets-writer') });
  await writer.edit('shop/tls');
  await writer.retype('key', 'refused');
  await stack.kubectl('-n hsm-secrets delete rolebinding writer');
  await writer.press('Save');
  await writer.alerted('a RoleBinding to ClusterRole hsm-secrets-writer');
  await writer.focusIsOn(writer.pane.getByRole('alert'));
  assert.is(await writer.field('Value').inputValue(), 'refused');
  assert.equal((await read('shop/tls')).data, encoded({ key: MARKER }));

  const nobody = await visit({ token: await account('nobody') });
  await nobody.alerted('hsm-secrets-reader');
  assert.is(await nobody.paths.count(), 0);
});

test('an ended session clears the screen, and only the same account gets the unsaved form back', async () => {
  const user = await visit({ token: '' });
  await user.page.clock.install();
  await user.page.reload();
  await user.signIn(stack.token);
  const expire = async () => {
    await user.page.clock.fastForward('31:00');
    await user.alerted('Your session has ended');
    assert.not.match(await user.everything(), MARKER);
  };
  await user.open('shop/db');
  await user.press('Reveal password');
  await expire();
  await user.signIn(stack.token);
  await user.button('Reveal password').waitFor();

  await user.draft('late/one', 'key', MARKER);
  await expire();
  await user.signIn(stack.token);
  await user.press('Create');
  await user.told('Saved late/one');

  await user.draft('late/two', 'key', MARKER);
  await expire();
  await user.signIn(await account('other', 'hsm-secrets-writer'));
  await user.paths.first().waitFor();
  assert.not.match(await user.everything(), MARKER);
});

test('a bearer that the API no longer takes leads back to signing in', async () => {
  const user = await visit();
  await user.paths.first().waitFor();
  await user.page.route(LIST, (route) => route.continue({ headers: { authorization: 'Bearer lapsed' } }));
  await user.press('Refresh');
  await user.alerted('Your session has ended');
});

test('a secret is made, found, revealed, edited and deleted with the keyboard alone', async () => {
  const user = await visit({ token: '' });
  const { keyboard } = user.page;
  const activate = async (name) => {
    await user.tabTo(user.button(name));
    await keyboard.press('Enter');
  };
  const heading = user.pane.getByRole('heading', { name: 'keys/only', exact: true });
  await user.focusIsOn(user.field('ServiceAccount token'));
  await keyboard.insertText(stack.token);
  await keyboard.press('Enter');
  await activate('New secret');
  for (const text of ['keys/only', 'key', 'typed']) {
    await keyboard.type(text);
    await keyboard.press('Tab');
  }
  await activate('Create');
  await user.focusIsOn(heading);

  await keyboard.press('/');
  await keyboard.type('key');
  await user.lists(['ci/signing-key', 'keys/only']);
  for (const key of ['ArrowDown', 'ArrowDown', 'Enter']) await keyboard.press(key);
  await user.focusIsOn(heading);
  await activate('Reveal key');
  await user.focusIsOn(user.button('Hide key'));
  await activate('Edit');
  await activate('Show and edit');
  await keyboard.press('End');
  await keyboard.type(' twice');
  await activate('Save');
  await user.focusIsOn(heading);
  assert.equal((await read('keys/only')).data, encoded({ key: 'typed twice' }));

  await activate('Delete');
  await keyboard.press('Escape');
  await user.focusIsOn(user.button('Delete', user.pane));
  await keyboard.press('Enter');
  await keyboard.type('keys/only\n');
  await user.told('Deleted keys/only');
  await user.focusIsOn(user.page.getByRole('searchbox'));
});

test('on a phone no screen scrolls sideways, even with the longest names', async () => {
  const [path, key] = ['p'.repeat(256), 'k'.repeat(253)];
  await put(path, { [key]: 'v'.repeat(500) }, { description: 'd'.repeat(300), labels: { [key]: key } });
  const user = await visit({ ...PHONE, token: '' });
  const fits = async (name) => {
    await user.pose(`phone-${name}`);
    const widest = await user.page
      .locator('body *')
      .evaluateAll((elements) => Math.max(...elements.map((element) => element.getBoundingClientRect().right)));
    assert.ok(widest <= PHONE.viewport.width, `${name} is ${widest} pixels wide`);
    assert.is(await user.page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  };
  await fits('sign-in');
  await user.signIn(stack.token);
  await user.paths.first().waitFor();
  await fits('list');
  await user.page.getByRole('heading', { name: 'Pool' }).tap();
  await user.sees('Primary');
  await fits('pool');
  for (const [name, each, shown] of [
    ['short', 'shop/db', 'host'],
    ['long', path, key],
  ]) {
    await user.open(each);
    await user.press(`Reveal ${shown}`);
    await fits(name);
    await user.press('Delete');
    await fits(`${name}-delete`);
    await user.answer('Cancel');
    await user.press('Edit');
    await user.press('Show and edit', user.row(shown));
    await fits(`${name}-edit`);
    await user.press('All secrets');
  }
});

test('among 10,000 paths every one can be found, and only a few hundred are drawn', async () => {
  const secrets = Array.from({ length: 10_000 }, (_, at) => `team-${at % 50}/service-${at}`);
  const user = await visit({ token: '' });
  await user.page.route(LIST, (route) => route.fulfill({ json: { success: true, data: { secrets, quorate: true } } }));
  await user.signIn(stack.token);
  await user.sees('10,000 paths');
  await user.press('Show more (9,800 left)');
  await user.lists(secrets.slice(0, 400));
  await user.focusIsOn(user.paths.nth(200));
  await user.search('service-9999');
  await user.lists(['team-49/service-9999']);
  await user.sees('1 of 10,000 paths');
});

test("a rate limit, a proxy's page and a lost connection are each told, and none looks like no secrets", async () => {
  const user = await visit();
  await user.paths.first().waitFor();
  const error = { code: 'rate_limited', reason: 'RateLimited', message: 'past its limit' };
  for (const [answer, message] of [
    [
      (route) => route.fulfill({ status: 429, headers: { 'retry-after': '3' }, json: { error } }),
      'past its limit (try again in 3 s)',
    ],
    [(route) => route.fulfill({ contentType: 'text/html', body: '<h1>Welcome</h1>' }), "is not the API's"],
    [(route) => route.abort(), 'the API does not answer'],
  ]) {
    await user.page.route(LIST, answer);
    await user.press('Refresh');
    await user.alerted(message, user.region('Secrets'));
    assert.not.match(await user.region('Secrets').textContent(), /no secrets|0 paths/);
  }
  await user.page.unroute(LIST);
  await user.page.route(/\/hsm\/usage/, (route) => route.abort());
  await user.press('Refresh');
  await user.open('shop/db');
  await user.sees('It is not known what uses this path');
});

test('a save whose answer is lost or late is never called unsaved', async () => {
  await put('edit/unanswered', { key: 'before' });
  const user = await visit();
  await user.edit('edit/unanswered');
  await user.retype('key', 'after');
  await user.page.route(/unanswered/, (route) => route.fetch().then(() => route.abort()), { times: 2 });
  await user.press('Save');
  await user.alerted('It is not known whether this was saved');
  await user.press('Save');
  await user.told('Saved edit/unanswered');
  assert.equal((await read('edit/unanswered')).data, encoded({ key: 'after' }));

  await user.press('Edit');
  await user.retype('key', 'late');
  let held;
  await user.page.route(/unanswered/, (route) => (held = route), { times: 1 });
  await user.press('Save');
  await eventually(() => held);
  await user.paths.first().click();
  await user.answer('Leave');
  await held.continue();
  await eventually(async () => (await read('edit/unanswered')).data.key === btoa('late'));
});

test('nothing is stored that nobody meant: no refused file, erased text, changed line ending or half a form', async () => {
  await put('edit/meant', { binary: BINARY, text: 'text' });
  const user = await visit();
  await user.edit('edit/meant');
  await user.press('Replace with text', user.row('binary'));
  for (const text of ['slip', '']) await user.field('Value', user.row('binary')).fill(text);
  await user.retype('text', 'a\n');
  await user.page.evaluate(() => navigator.clipboard.writeText('b\r\nc\n'));
  await user.field('Value', user.row('text')).press('Control+V');
  await user.press('Add key');
  await user.page.keyboard.type('large\n');
  await user.focusIsOn(user.field('Value', user.row('large')));
  await user.pickFile(user.row('large'), 'huge', Buffer.alloc(2 ** 20 + 1));
  await user.press('Save');
  await user.alerted('the file "huge" was not taken');
  await user.press('Go on without it');
  await user.press('Save');
  await user.sees('stored with no value: large');
  await user.answer('Cancel');
  assert.equal((await read('edit/meant')).data, encoded({ binary: BINARY, text: 'text' }));
  await user.press('Remove', user.row('large'));
  await user.press('Save');
  await user.told('Saved edit/meant');
  assert.equal((await read('edit/meant')).data, encoded({ binary: BINARY, text: 'a\nb\r\nc\n' }));
});

test('Enter opens the path that was typed, and never one that only contains it', async () => {
  for (const path of ['preprod/db', 'prod/db', 'preprod/web']) await put(path, { key: 'x' });
  const user = await visit();
  await user.paths.first().waitFor();
  await user.search('prod/web');
  await user.page.keyboard.press('Enter');
  await user.focusIsOn(user.paths.first());
  await user.search('prod/db');
  await user.page.keyboard.press('Enter');
  await user.focusIsOn(user.pane.getByRole('heading', { name: 'prod/db', exact: true }));
});

test('an open secret learns of a new user and a new version, and a deleted account is signed out', async () => {
  await put('shop/fresh', { key: 'x' });
  const user = await visit({ token: await account('brief', 'hsm-secrets-writer') });
  await user.open('shop/fresh');
  await user.sees('Nothing uses this path');
  const spec = { hsmPath: 'shop/fresh', namespaceSelector: { matchLabels: { none: 'none' } } };
  await stack.apply(manifest(CLUSTER_HSM_SECRETS, '/everywhere', { spec }));
  await put('shop/fresh', { key: 'x', added: 'y' });
  await Promise.all([user.sees('ClusterHSMSecret everywhere'), user.button('Reveal added').waitFor()]);
  await stack.kubectl('-n hsm-secrets delete serviceaccount brief');
  await user.press('Refresh');
  await user.alerted('Your session has ended');
});

test('on a phone, Back returns to the same place in the list', async () => {
  const user = await visit(PHONE);
  const last = user.paths.filter({ hasText: 'shop/tls' });
  await last.scrollIntoViewIfNeeded();
  const place = () => user.page.evaluate(() => scrollY);
  const before = await place();
  assert.ok(before > 100);
  for (const back of [() => user.page.goBack(), () => user.press('All secrets')]) {
    await user.open('shop/tls');
    await back();
    await user.focusIsOn(last);
    assert.is(await place(), before);
  }
});

test('it works behind a proxy that adds a path prefix', async () => {
  const strays = [];
  const proxy = createServer((incoming, outgoing) => {
    const { url, method, headers } = incoming;
    if (!url.startsWith('/tools/hsm/')) strays.push(url);
    const target = `http://${stack.info.api}${url.replace('/tools/hsm', '')}`;
    incoming.pipe(
      request(target, { method, headers }, (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers))),
    );
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  try {
    const user = await visit({ address: `http://127.0.0.1:${proxy.address().port}/tools/hsm/web` });
    await user.open('shop/db');
    assert.match(user.page.url(), '/tools/hsm/web/#');
    assert.equal(strays, []);
  } finally {
    proxy.close().closeAllConnections();
  }
});

test('without a majority the page warns, with no token it shows the outage, and it recovers by itself', async () => {
  const user = await visit();
  const [first, second] = stack.serials;
  await user.open('shop/tls');
  const phone = await visit(PHONE);
  await phone.edit('shop/db');
  try {
    unplug(stack.dir, second);
    await poolIs(({ quorate }) => !quorate);
    await user.press('Refresh');
    await user.alerted('Writes are refused', user.region('Pool'));
    await user.sees('1 of 2 members present');
    await user.sees(/it was last on node node-\d/);
    await phone.page.mouse.wheel(0, 2000);
    await phone.sees('No majority');
    assert.is((await phone.region('Pool').boundingBox()).y >= 0, true);
    await user.alerted('This list may be incomplete');
    await user.alerted('A newer version of this secret may exist');
    await user.pose('minority');

    unplug(stack.dir, first);
    await eventually(async () => (await stack.api('GET', '/hsm/secrets')).status === 503);
    await user.press('Refresh');
    await user.alerted('Could not list the secrets');
    await user.alerted('Could not read this secret');
    assert.not.match(await user.region('Secrets').textContent(), /no secrets|0 paths/);
    await user.pose('outage');
  } finally {
    for (const serial of stack.serials) plug(stack.dir, serial);
    await healthy();
  }
  await user.sees('2 of 2 members present');
  await user.paths.first().waitFor();
  await user.button('Reveal key').waitFor();
  assert.is(await user.page.getByRole('alert').count(), 0);
});

test('with several HSMDevices there is a choice, and a write goes to the chosen one', async () => {
  const user = await visit();
  await user.paths.first().waitFor();
  assert.is(await user.page.getByRole('combobox').count(), 0);
  await stack.kube.create(SECRETS, manifest(SECRETS, 'hsm-secrets/other-pin', { data: encoded({ pin: 'other-pin' }) }));
  plug(stack.dir, await newToken(stack.dir, 'other', 'other-pin'), 1);
  const pkcs11 = { tokenLabel: 'other', pinSecret: { name: 'other-pin', key: 'pin' } };
  await stack.apply(hsmDevice('hsm-secrets/other', pkcs11, { nodeSelector: { 'kubernetes.io/hostname': 'node-1' } }));
  await stack.reaches('hsm-secrets/other', 'Serving', HSM_DEVICES);

  await user.page.reload();
  const choice = user.page.getByRole('combobox', { name: 'HSMDevice' });
  await choice.selectOption('hsm-secrets/other');
  await user.sees('There are no secrets');
  await user.draft('elsewhere', 'key', MARKER);
  await user.press('Create');
  await user.lists(['elsewhere']);
  await user.pose('devices');
  assert.equal((await read('elsewhere', '?device=other')).data, encoded({ key: MARKER }));
  assert.is(await read('elsewhere', '?device=dev'), undefined);
  await user.page.reload();
  await user.button('Reveal key').waitFor();
  assert.is(await choice.inputValue(), 'hsm-secrets/other');
});

run(executable ? undefined : 'chromium is not on PATH, and installing it needs root and apt-get');
