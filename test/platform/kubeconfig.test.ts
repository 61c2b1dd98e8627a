// kubectl is the oracle: for each kubeconfig, both programs call a mock API server, which says what it was shown.
import { once } from 'node:events';
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer as createProxy } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { stringify } from 'yaml';
import * as z from 'zod';
import { programPath } from '../../dev/programs.ts';
import { certify } from '../../platform/http/certificate.ts';
import { exchange } from '../../platform/http/client.ts';
import { listen } from '../../platform/http/server.ts';
import { accessTo } from '../../platform/kube/access.ts';
import { Kube } from '../../platform/kube/client.ts';
import { proxyFor } from '../../platform/kube/proxy.ts';
import { execute, plugin } from '../command.ts';
import { fails, scratch, suite } from '../suite.ts';

const test = suite('a kubeconfig means what it means to kubectl');
let ca, alice, server, proxy, proxied;

test.before(async () => {
  ca = await certify({ subject: 'CN=ca' });
  alice = await certify({ subject: 'CN=alice', issuer: ca });
  const own = await certify({ subject: 'CN=api', hosts: ['a.test', 'b.test', 'home.test'], issuer: ca });
  server = createServer({ ...own, ca: ca.cert, requestCert: true, rejectUnauthorized: false }, (request, response) => {
    const { socket, headersDistinct } = request;
    const headers = Object.entries(headersDistinct).filter(([name]) => /^(authorization|impersonate-)/.test(name));
    const shown = { cluster: socket.servername, name: socket.getPeerCertificate().subject?.CN, proxied };
    response.statusCode = request.headers.authorization === 'Bearer expired' ? 401 : 200;
    response.end(JSON.stringify({ ...shown, ...Object.fromEntries(headers) }));
  });
  proxy = createProxy().on('connect', (_request, socket) => {
    proxied = true;
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const onward = connect(server.address().port, '127.0.0.1');
    for (const each of [socket, onward]) each.on('error', String).unref();
    socket.pipe(onward).pipe(socket);
  });
  await Promise.all([listen(server, '127.0.0.1:0'), once(proxy.listen(0, '127.0.0.1'), 'listening')]);
});
test.after(() => [server, proxy].map((each) => each.close().closeAllConnections()));

/** The mock tells clusters apart by the name that TLS asks for. */
const config = (name, user, { host = '127.0.0.1', as = name, cluster, ...more } = {}) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': as,
  clusters: [
    {
      name: as,
      cluster: {
        server: `https://${host}:${server.address().port}`,
        'tls-server-name': `${name}.test`,
        'certificate-authority-data': btoa(ca.cert),
        ...cluster,
      },
    },
  ],
  users: [{ name: as, user }],
  contexts: [{ name: as, context: { cluster: as, user: as } }],
  ...more,
});

const PLUGIN = `#!/bin/sh
echo 'open the sign-in page' >&2
[ -z "$FAIL" ] || exit 3
token=$(printf %s "$1 $WHO $KUBERNETES_EXEC_INFO" | tr -cd 'A-Za-z' | fold -w1 | sort | tr -d '\\n')
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}' "$token"`;
const exec = (more) => ({
  exec: {
    apiVersion: 'client.authentication.k8s.io/v1',
    command: './sign-in',
    args: ['first'],
    env: [{ name: 'WHO', value: 'alice' }],
    interactiveMode: 'IfAvailable',
    ...more,
  },
});

function folderWith(files) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(
      join(folder, name),
      typeof content === 'string' || content.length ? content : JSON.stringify(content),
    );
    chmodSync(join(folder, name), 0o700);
  }
  return folder;
}

const viaProxy = (more) => ({ HTTPS_PROXY: `127.0.0.1:${proxy.address().port}`, ...more });
const elsewhere = (host) => config('a', { token: 'a' }, { host });

/** Each case's files, then its flags and variables. KUBECONFIG lists `a` and `b`. */
const CASES = {
  'the first file names the context': () => [{ a: config('a', { token: 'a' }), b: config('b', { token: 'b' }) }],
  'one name in both files': () => [
    { a: config('a', { token: 'a' }, { as: 'x' }), b: config('b', { token: 'b' }, { as: 'x' }) },
  ],
  'a missing file': () => [{ b: config('b', { token: 'b' }) }],
  'an empty file': () => [{ a: '', b: config('b', { token: 'b' }) }],
  'empty entries': () => [
    {
      a: { 'current-context': '', clusters: null, users: [{ name: 'x' }], contexts: [{ name: 'x', context: null }] },
      b: config('b', { token: 'b' }),
    },
  ],
  'a context in one file, and its cluster in the other': () => [
    {
      a: config('a', { token: 'a' }, { contexts: [{ name: 'a', context: { cluster: 'b', user: 'a' } }] }),
      b: config('b', {}),
    },
  ],
  '--context': () => [{ a: config('a', { token: 'a' }), b: config('b', { token: 'b' }) }, { context: 'b' }],
  'a context that is not there': () => [{ a: config('a', { token: 'a' }) }, { context: 'b' }],
  'no KUBECONFIG': () => [{ '.kube/config': config('home', { token: 'home' }) }, {}, { KUBECONFIG: '' }],
  'UTF-16, as PowerShell saves it': () => [
    { a: Buffer.from(`\uFEFF${stringify(config('a', { token: 'a' })).replaceAll('\n', '\r\n')}`, 'utf16le') },
  ],
  tokenFile: () => [{ a: config('a', { tokenFile: 'in/token' }), 'in/token': 'from-the-file\n' }],
  'a token and a tokenFile': () => [{ a: config('a', { token: 'a', tokenFile: 'token' }), token: 'from-the-file' }],
  'a certificate in files': () => [
    {
      a: config(
        'a',
        { 'client-certificate': 'crt', 'client-key': 'key' },
        { cluster: { 'certificate-authority-data': undefined, 'certificate-authority': 'ca' } },
      ),
      crt: alice.cert,
      key: alice.key,
      ca: ca.cert,
    },
  ],
  'a password': () => [{ a: config('a', { username: 'alice', password: 'a' }) }],
  'a server that the CA does not vouch for': () => [
    { a: config('a', { token: 'a' }, { cluster: { 'tls-server-name': 'other.test' } }) },
  ],
  'a server that is not checked': () => [
    {
      a: config(
        'x',
        { token: 'a' },
        { cluster: { 'certificate-authority-data': undefined, 'insecure-skip-tls-verify': true } },
      ),
    },
  ],
  'an OIDC auth-provider whose token holds': () => {
    const claims = Buffer.from(JSON.stringify({ exp: 4_000_000_000 })).toString('base64url');
    const issuer = `https://127.0.0.1:${server.address().port}`;
    const settings = { 'idp-issuer-url': issuer, 'client-id': 'kubectl', 'id-token': `e30.${claims}.c2ln` };
    return [{ a: config('a', { 'auth-provider': { name: 'oidc', config: settings } }) }];
  },
  'a certificate, through a proxy-url': () => [
    {
      a: config(
        'a',
        { 'client-certificate-data': btoa(alice.cert), 'client-key-data': btoa(alice.key) },
        { cluster: { 'proxy-url': `http://127.0.0.1:${proxy.address().port}` } },
      ),
    },
  ],
  '--as and --as-group': () => [{ a: config('a', { token: 'a' }) }, { as: 'zoë', asGroup: ['one', 'two, three'] }],
  '--as-group alone': () => [{ a: config('a', { token: 'a' }) }, { asGroup: ['one'] }],
  'impersonation in the file': () => [
    {
      a: config('a', {
        token: 'a',
        as: 'bob',
        'as-uid': '7',
        'as-groups': ['ops'],
        'as-user-extra': { scope: ['a', 'b'] },
      }),
    },
  ],
  'a credential plugin': () => [{ a: config('a', exec()), 'sign-in': PLUGIN }],
  'a credential plugin that is told the cluster': () => [
    { a: config('a', exec({ provideClusterInfo: true })), 'sign-in': PLUGIN },
  ],
  'a credential plugin beside a token': () => [{ a: config('a', { token: 'a', ...exec() }), 'sign-in': PLUGIN }],
  'a credential plugin that needs a terminal': () => [
    { a: config('a', exec({ interactiveMode: 'Always' })), 'sign-in': PLUGIN },
  ],
  HTTPS_PROXY: () => [{ a: elsewhere('0.0.0.0') }, {}, viaProxy()],
  'NO_PROXY with a range': () => [{ a: elsewhere('0.0.0.0') }, {}, viaProxy({ no_proxy: 'example.com, 0.0.0.0/8' })],
  'NO_PROXY with another port': () => [{ a: elsewhere('0.0.0.0') }, {}, viaProxy({ NO_PROXY: '0.0.0.0:1' })],
  'HTTPS_PROXY and loopback': () => [{ a: elsewhere('127.0.0.1') }, {}, viaProxy()],
};

for (const [name, make] of Object.entries(CASES))
  test(name, async () => {
    const [files, choice = {}, variables] = make();
    const HOME = folderWith(files);
    const env = { PATH: process.env.PATH, HOME, KUBECONFIG: `${HOME}/a:${HOME}/b`, ...variables };
    const flags = Object.entries(choice).flatMap(([flag, values]) =>
      [values].flat().map((value) => `--${flag.replace('G', '-g')}=${value}`),
    );
    proxied = false;
    const theirs = await execute(programPath('kubectl'), ['get', '--raw', '/x', ...flags], { env });
    proxied = false;
    const ours = await accessTo(choice, env)
      .then(async (access) => exchange(new URL(`${access.server}/x`), await access.optionsWith({})))
      .catch((error) => ({ error }));
    assert.equal(
      ours.body && JSON.parse(ours.body),
      theirs.code === 0 ? JSON.parse(theirs.output) : undefined,
      `${ours.error} ${theirs.errors}`,
    );
    assert.is(theirs.code === 0, !/not there|not vouch|alone|terminal/.test(name), theirs.errors);
  });

test("a credential plugin's words reach the person, and its failure exits 4", async () => {
  const HOME = folderWith({ '.kube/config': config('a', exec()), '.kube/sign-in': PLUGIN });
  const hsm = plugin([], { env: { PATH: process.env.PATH, HOME, FAIL: '1' } });
  await hsm.refused('list', 4, /^open the sign-in page\nError: the credential plugin .*sign-in failed/);
});

test('a credential that the cluster refuses, or a file that is not YAML, is named, and never quoted', async () => {
  const folder = folderWith({ expired: config('a', { token: 'expired' }), broken: 'token: "hunter2' });
  const ask = (name) => new Kube({ kubeconfig: join(folder, name) }).request('GET', '/x', z.any());
  await fails(ask('expired'), 'Unauthenticated', 'sign in to the cluster again');
  assert.not.match((await fails(ask('broken'), 'InvalidInput', 'not YAML')).message, 'hunter2');
});

test("NO_PROXY's names cover their subdomains, and with a dot only those", () => {
  const isDirect = (NO_PROXY) => (host) => !proxyFor(new URL(`https://${host}`), { HTTPS_PROXY: 'proxy', NO_PROXY });
  const hosts = ['example.com', 'api.example.com', 'badexample.com', '[fd00::1]'];
  assert.equal(
    ['Example.com', '.example.com', '*.example.com:443', '*', 'fd00::/8', '[fd00::1]:443', ''].map((list) =>
      hosts.map(isDirect(list)).map(Number).join(''),
    ),
    ['1100', '0100', '0100', '1111', '0001', '0001', '0000'],
  );
});

test.run();
