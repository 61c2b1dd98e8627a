import { execFileSync } from 'node:child_process';
import * as assert from 'uvu/assert';
import { ENTRIES, packagesIn } from '../bundle.ts';
import { suite } from '../suite.ts';

const test = suite('the hooks and the agent, as they start');
const HEAVY = /^(@aws-sdk|@kubernetes|@smithy|@peculiar|age-encryption|asn1js|bcryptjs|google-auth-library|re2js)/;

// The debugger is told of every script, whether it was imported or required.
const LIST_SCRIPTS = `
  import { Session } from 'node:inspector';
  await import(process.argv[1]);
  const [session, urls] = [new Session(), []];
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
  session.post('Debugger.enable', () => console.log(urls.join()));`;

function heavyIn(source) {
  const scripts = execFileSync(process.execPath, ['--input-type=module', '-e', LIST_SCRIPTS, ENTRIES[source]]);
  return [...new Set(packagesIn(String(scripts).trim().split(',')).flatMap((name) => HEAVY.exec(name)?.[0] ?? []))];
}

test('load no library that only some users need', () => {
  assert.equal(heavyIn('platform/http/certificate.ts'), ['@peculiar', 'asn1js']);
  assert.equal(heavyIn('hooks/main.ts'), []);
  assert.equal(heavyIn('agent/main.ts'), ['@peculiar', 'asn1js']);
});

test.run();
