// A repository behind Git's own HTTP program, on loopback, with one password.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { stringify } from 'yaml';
import { execute } from '../command.ts';
import { scratch } from '../suite.ts';

export class GitServer {
  folder = scratch();
  #server;

  git = (...args) =>
    String(
      execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@localhost', ...args], { cwd: this.folder }),
    ).trim();
  read = (file) => readFileSync(join(this.folder, file), 'utf8');

  async start(credential) {
    this.git('init', '--quiet', '--initial-branch=main');
    this.#server = createServer((request, response) => {
      if (request.headers.authorization === `Basic ${btoa(credential)}`) void this.#serve(request, response);
      else response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    });
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${this.#server.address().port}/.git`;
  }

  stop = () => this.#server?.close();

  /** Each file is a text, or a manifest. */
  write(files) {
    for (const [file, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.folder, file)), { recursive: true });
      writeFileSync(join(this.folder, file), typeof content === 'string' ? content : stringify(content));
    }
  }

  commit() {
    this.git('add', '--all');
    this.git('commit', '--quiet', '--message=change');
    return this.git('rev-parse', 'HEAD');
  }

  async #serve(request, response) {
    const [PATH_INFO, QUERY_STRING = ''] = request.url.split('?');
    const cgi = {
      PATH_INFO,
      QUERY_STRING,
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers['content-type'],
    };
    const env = { ...process.env, ...cgi, GIT_PROJECT_ROOT: this.folder, GIT_HTTP_EXPORT_ALL: '1' };
    const { bytes } = await execute('git', ['http-backend'], { env, input: await buffer(request) });
    const end = bytes.indexOf('\r\n\r\n');
    const headers = String(bytes.subarray(0, end))
      .split('\r\n')
      .map((line) => line.split(': '));
    response.writeHead(200, Object.fromEntries(headers)).end(bytes.subarray(end + 4));
  }
}
