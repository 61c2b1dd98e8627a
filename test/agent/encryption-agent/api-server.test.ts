import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { askServer } from '../../../agent/encryption-agent/api-server.ts';
import { serverUrlPath } from '../../../api/wire/encryption.ts';
import { certify } from '../../../platform/http/certificate.ts';
import { accessTo } from '../../../platform/kube/access.ts';
import { scratch, suite } from '../../suite.ts';

const test = suite("a node's own API server");
const METRICS = 'apiserver_encryption_config_controller_last_config_info{apiserver_id_hash="one",hash="sha256:a"} 1\n';
const authority = await certify({ subject: 'CN=cluster' });

const WAYS = {
  'a ServiceAccount'(dir) {
    writeFileSync(join(dir, 'ca.crt'), authority.cert);
    writeFileSync(join(dir, 'token'), 'secret');
    return accessTo({}, { KUBERNETES_SERVICE_HOST: 'unused.invalid', HSM_SECRETS_ACCOUNT_DIR: dir });
  },
  'a kubeconfig'(dir) {
    const cluster = { server: 'https://unused.invalid', 'certificate-authority-data': btoa(authority.cert) };
    const config = {
      clusters: [{ name: 'it', cluster }],
      users: [{ name: 'it', user: { token: 'secret' } }],
      contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
      'current-context': 'it',
    };
    writeFileSync(join(dir, 'kubeconfig'), JSON.stringify(config));
    return accessTo({ kubeconfig: join(dir, 'kubeconfig') });
  },
};

/** What a server with such a certificate answers, and the credentials that it was shown. */
async function ask(accessIn, host, issuer) {
  const [dir, shown] = [scratch(), []];
  const { cert, key } = await certify({ subject: 'CN=server', hosts: [host], issuer });
  const server = createServer({ cert, key }, (request, response) => {
    shown.push(request.headers.authorization);
    response.end(METRICS);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  writeFileSync(serverUrlPath(dir), `https://127.0.0.1:${server.address().port}\n`);
  const answer = await askServer(await accessIn(dir), dir).finally(() => server.close());
  return [answer.hash ?? answer.reason, shown];
}

for (const [way, accessIn] of Object.entries(WAYS)) {
  test(`with ${way}, it is asked under the name that every API server has`, async () => {
    assert.equal(await ask(accessIn, 'kubernetes.default.svc', authority), ['sha256:a', ['Bearer secret']]);
  });

  test(`with ${way}, no token goes to another name or another authority`, async () => {
    assert.equal(await ask(accessIn, 'other.svc', authority), ['APIServerSilent', []]);
    assert.equal(await ask(accessIn, 'kubernetes.default.svc', undefined), ['APIServerSilent', []]);
  });
}

test.run();
