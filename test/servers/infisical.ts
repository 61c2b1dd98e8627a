// A project of its own on a real Infisical server, with an identity that may read it.
import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import * as assert from 'uvu/assert';

/** `token` is an administrator's session, as the web interface sends it. */
export async function realProject(origin, token) {
  async function must(method, path, body) {
    const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) };
    const response = await fetch(`${origin}/api${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
    return JSON.parse(text);
  }
  const { organizationId } = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'));
  const slug = `test-${randomUUID().slice(0, 8)}`;
  const workspaceId = (await must('POST', '/v2/workspace', { projectName: slug, slug })).project.id;
  const { identity } = await must('POST', '/v1/identities', { name: slug, organizationId, role: 'member' });
  const auth = `/v1/auth/universal-auth/identities/${identity.id}`;
  const { clientId } = (await must('POST', auth, {})).identityUniversalAuth;
  const { clientSecret } = await must('POST', `${auth}/client-secrets`, {});
  const membership = `/v2/workspace/${workspaceId}/identity-memberships/${identity.id}`;
  await must('POST', membership, { role: 'viewer' });

  const prod = { workspaceId, environment: 'prod' };
  const [folders, imports] = [new Map(), new Map()];
  return {
    id: workspaceId,
    slug,
    origin,
    login: { clientId, clientSecret },
    /** Creates keys, or with `undefined` deletes them. A new folder must be at the top of `prod`. */
    async set(secretPath, values, environment = 'prod') {
      if (secretPath !== '/' && !folders.has(secretPath))
        folders.set(
          secretPath,
          (await must('POST', '/v1/folders', { ...prod, name: posix.basename(secretPath) })).folder.id,
        );
      for (const [key, secretValue] of Object.entries(values)) {
        const body = { workspaceId, environment, secretPath, secretValue };
        await must(secretValue === undefined ? 'DELETE' : 'POST', `/v3/secrets/raw/${key}`, body);
      }
    },
    async rename(from, to) {
      await must('PATCH', `/v1/folders/${folders.get(from)}`, { ...prod, name: posix.basename(to) });
      folders.set(to, folders.get(from)).delete(from);
    },
    async imports(path, from) {
      for (const id of imports.get(path) ?? []) await must('DELETE', `/v1/secret-imports/${id}`, { ...prod, path });
      imports.set(path, []);
      for (const each of from) {
        const body = { ...prod, path, import: { environment: 'prod', path: each } };
        imports.get(path).push((await must('POST', '/v1/secret-imports', body)).secretImport.id);
      }
    },
    allow: (allowed) => must('PATCH', membership, { roles: [{ role: allowed ? 'viewer' : 'no-access' }] }),
    async serviceToken(scope) {
      const body = { name: slug, workspaceId, scopes: [scope], permissions: ['read'], expiresIn: 3600 };
      // The last part is a key that only clients use.
      return `${(await must('POST', '/v2/service-token', { ...body, encryptedKey: '', iv: '', tag: '' })).serviceToken}.key`;
    },
    async stop() {
      await must('DELETE', `/v1/identities/${identity.id}`);
      await must('DELETE', `/v1/workspace/${workspaceId}`);
    },
  };
}
