import { execFileSync } from 'node:child_process';
import * as assert from 'uvu/assert';
import { suite } from '../suite.ts';

const test = suite('the hooks and the agent, as they start');
const HEAVY =
  /(?<=node_modules\/)(@aws-sdk|@kubernetes|@smithy|@peculiar|age-encryption|asn1js|bcryptjs|google-auth-library|re2js)/g;

// The debugger is told of every script, whether it was imported or required.
const LIST_SCRIPTS = `
  import { Session } from 'node:inspector';
  await import(process.argv[1]);
  const [session, urls] = [new Session(), []];
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
  session.post('Debugger.enable', () => console.log(urls.join()));`;

function heavyIn(file) {
  const url = new URL(`../../dist/${file}`, import.meta.url).href;
  const scripts = execFileSync(process.execPath, ['--input-type=module', '-e', LIST_SCRIPTS, url]).toString();
  return [...new Set(scripts.match(HEAVY))].toSorted();
}

test('load no library that only some users need', () => {
  assert.equal(heavyIn('platform/http/certificate.js'), ['@peculiar', 'asn1js']);
  assert.equal(heavyIn('hooks/main.js'), []);
  assert.equal(heavyIn('agent/main.js'), ['@peculiar', 'asn1js']);
});

test.run();
