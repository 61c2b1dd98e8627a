import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { commandPath } from '../../dev/layout.ts';
import { packagesIn } from '../bundle.ts';
import { succeed } from '../command.ts';
import { scratch, suite } from '../suite.ts';
import { directToken } from './token.ts';

const test = suite('what a command loads');
const moduleOf = (code) => `data:text/javascript,${encodeURIComponent(code)}`;

/** The packages that are imported by what `run` starts with the environment that it is given. */
async function packagesOf(run) {
  const file = join(scratch(), 'loaded');
  const hooks = `import { appendFileSync } from 'node:fs';
    export const load = (url, context, next) => (appendFileSync(${JSON.stringify(file)}, url + '\\n'), next(url, context));`;
  const register = `import { register } from 'node:module'; register(${JSON.stringify(moduleOf(hooks))});`;
  await run({ NODE_OPTIONS: `--import=${moduleOf(register)}` });
  return packagesIn(readFileSync(file, 'utf8').split('\n'));
}

for (const line of ['kubectl-hsm --help', 'kubectl-hsm __complete ro', 'hsm-secrets agent --help']) {
  test(`${line} loads commander alone`, async () => {
    const [name, ...args] = line.split(' ');
    const packages = await packagesOf((env) => succeed(process.execPath, [commandPath(name), ...args], { env }));
    assert.equal(
      packages.filter((each) => each !== 'commander'),
      ['@commander-js/extra-typings'],
    );
  });
}

test('a write to a token loads no age, YAML, HTTP server or Kubernetes client', async () => {
  const { hsm } = await directToken();
  const packages = await packagesOf((env) => hsm('create app --from-literal a=b', { env }));
  assert.equal(
    packages.filter((each) => /zod|age-encryption|yaml|express|kubernetes|grpc/.test(each)),
    ['zod'],
  );
});

test.run();
