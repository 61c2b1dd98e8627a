// What the client makes of a server's answers. The same tests run on the fake, and in test/servers on a real server.
import * as assert from 'uvu/assert';
import { Fences } from '../../../../hooks/providers/access/fences.ts';
import { guardOf } from '../../../../hooks/providers/access/guard.ts';
import { Server } from '../../../../hooks/providers/access/server.ts';
import { KmsClient } from '../../../../hooks/providers/infisical/client.ts';
import { doubtOf, fetchListing } from '../../../../hooks/providers/infisical/listing.ts';
import { FakeKms, PROJECT } from '../../../fakes/kms.ts';
import { fails } from '../../../suite.ts';

export const serverAt = (origin) =>
  new Server(
    { url: `${origin}/api` },
    guardOf(() => new Fences('', { singleTenant: 'true' })),
  );

/** The fake, behind the methods of test/servers/infisical.ts. */
export async function fakeProject() {
  const kms = await new FakeKms().start();
  kms.logins['universal-auth'] = ({ clientSecret }) => clientSecret === 'secret';
  return {
    ...PROJECT,
    origin: kms.origin,
    login: { clientId: 'id', clientSecret: 'secret' },
    set: (path, values, environment) => kms.set(path, values, { environment }),
    rename: (from, to) => kms.rename(from, to),
    imports: (path, from) => kms.imports.set(`prod:${path}`, from),
    allow: (allowed) => (kms.hides = () => !allowed),
    serviceToken: (scope) => ((kms.serviceScopes = [scope]), (kms.serviceToken = 'st.id.secret.key')),
    stop: () => kms.stop(),
  };
}

const valuesOf = ({ entries }) => Object.fromEntries(entries.map(({ key, value }) => [key, value]));

export function kmsContract(test, start) {
  let project;
  let server;
  let client;
  let logins = 0;
  const logIn = () => new KmsClient(server, { route: 'universal-auth', body: async () => (logins++, project.login) });
  const scopeAt = (secretsPath, more) => ({ projectSlug: project.slug, envSlug: 'prod', secretsPath, ...more });
  /** A read by a process that has just started, and knows only the keys that status has recorded. */
  const read = (scope, recorded = []) => fetchListing(client, scope, undefined, recorded);

  test.before(async () => {
    project = await start();
    server = serverAt(project.origin);
    client = logIn();
  });
  test.after(async () => {
    await client.login.end();
    server.stop();
    await project.stop();
  });

  test('a renamed folder, or a missing environment, is not an empty one', async () => {
    await project.set('/named', { A: 'one' });
    assert.equal(valuesOf(await read(scopeAt('/named'))), { A: 'one' });
    await project.rename('/named', '/renamed');
    for (const recursive of [false, true])
      await fails(read(scopeAt('/named', { recursive })), 'PathNotFound', 'no folder');
    await fails(read(scopeAt('/', { envSlug: 'absent' })), 'PathNotFound');
  });

  test('keys that were deleted are believed to be gone, down to the last', async () => {
    await project.set('/shrinks', { A: 'one', B: 'two' });
    const { folders } = await read(scopeAt('/shrinks'));
    await project.set('/shrinks', { A: undefined, B: undefined });
    assert.is(doubtOf(await read(scopeAt('/shrinks')), folders), 'unasked');
    const listing = await read(scopeAt('/shrinks'), folders);
    assert.equal([listing.entries, doubtOf(listing, folders)], [[], undefined]);
  });

  test('a role that has lost its rights does not empty a recursive read', async () => {
    await project.set('/lost', { A: 'one' });
    await project.allow(false);
    try {
      assert.equal((await client.list(scopeAt('/lost', { recursive: true }))).list.secrets, []);
      await fails(read(scopeAt('/lost', { recursive: true })), 'PermissionDenied');
    } finally {
      await project.allow(true);
    }
  });

  test('of two imports with one key, the value is the one that the server gives for that key', async () => {
    await project.set('/first', { A: 'first' });
    await project.set('/second', { A: 'second' });
    await project.set('/both', {});
    await project.imports('/both', ['/first', '/second']);
    const listing = await read(scopeAt('/both'));
    assert.equal(valuesOf(listing), valuesOf(await read(scopeAt('/both', { secretName: 'A' }))));
    assert.equal([listing.entries[0].value, listing.firstImportEntries[0].value], ['second', 'first']);
    assert.equal(
      [listing.ambiguousKey, (await read(scopeAt('/both', { recursive: true }))).ambiguousKey],
      [undefined, 'A'],
    );
  });

  test("an import's keys go when it is removed, and not when its folder is renamed", async () => {
    await project.set('/common', { B: 'two' });
    await project.set('/importer', { A: 'one' });
    await project.imports('/importer', ['/common']);
    const { folders } = await read(scopeAt('/importer'));
    const doubt = async () => {
      const listing = await read(scopeAt('/importer'), folders);
      assert.equal(valuesOf(listing), { A: 'one' });
      return doubtOf(listing, folders)?.reason;
    };
    await project.rename('/common', '/moved');
    assert.is(await doubt(), 'PathNotFound');
    await project.rename('/moved', '/common');
    await project.imports('/importer', []);
    assert.is(await doubt(), undefined);
  });

  test("a service token's own scope is never delivered in place of the spec's", async () => {
    await project.set('/', { WHERE: 'dev' }, 'dev');
    const serviceToken = await project.serviceToken({ environment: 'dev', secretPath: '/' });
    const pinned = new KmsClient(server, { serviceToken });
    const readAs = (envSlug) => fetchListing(pinned, { envSlug, secretsPath: '/' }, undefined, []);
    assert.equal(valuesOf(await readAs('dev')), { WHERE: 'dev' });
    await fails(readAs('prod'), 'PermissionDenied', 'reads only "/" of "dev"');
    await pinned.login.end();
  });

  test('a slug that the server finds invalid costs no login', async () => {
    await read(scopeAt('/'));
    const before = logins;
    await fails(read(scopeAt('/', { projectSlug: 'abc' })), 'RequestRefused', 'five characters');
    assert.is(logins, before);
  });

  test('a token is revoked when nothing uses it any more', async () => {
    const brief = logIn();
    const token = await brief.login.use(async (held) => held);
    const status = async () =>
      (await server.call({ path: `/v2/workspace/${project.slug}`, headers: { authorization: `Bearer ${token}` } }))
        .status;
    assert.is(await status(), 200);
    await brief.login.end();
    assert.is(await status(), 401);
  });
}
