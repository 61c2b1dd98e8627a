import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { metacontrollerPath, softHsmModule } from '../../dev/programs.ts';
import { execute } from '../command.ts';
import { eventually, suite } from '../suite.ts';
import { prometheusPath } from '../tools.ts';
import { PROCEDURES } from './procedures.ts';
import { Site } from './site.ts';

/** The text of some procedures. A drill does nothing through it that the text does not say. */
class Page {
  constructor(site, titles) {
    this.site = site;
    this.procedures = titles.map((title) => PROCEDURES.get(title));
  }

  says(words) {
    assert.ok(
      this.procedures.some((procedure) => procedure.words.includes(words)),
      `the page does not say: ${words}`,
    );
  }

  /**
   * Types a command of the page into a shell. `fill` replaces its placeholders, `more` is appended, and `token` is the
   * one token that direct mode finds.
   */
  async run(command, { fill = {}, more = '', code = 0, input, token } = {}) {
    this.says(command);
    const { dir, env, pin } = this.site;
    const line = Object.entries({ LIBRARY: softHsmModule(), ...fill }).reduce(
      (text, [from, to]) => text.replace(from, to),
      command,
    );
    const direct = token && {
      HSM_PIN: pin,
      SOFTHSM2_CONF: join(dir, 'tokens', token, 'softhsm2.conf'),
      XDG_STATE_HOME: dir,
    };
    const result = await execute('sh', ['-c', `${line} ${more}`], { cwd: dir, env: { ...env, ...direct }, input });
    assert.is(result.code, code, `${line}: ${result.output}${result.errors}`);
    return result.output + result.errors;
  }

  /** Repeats a command that only looks, until it prints this. */
  prints = (command, expected, options) =>
    eventually.passes(async () => assert.match(await this.run(command, options), expected), this.site.patienceMs);
}

/** Drills that share a stack. Each leaves it healthy, so any one also runs alone. */
export function drills(name, options, prepare) {
  const [test, site] = [suite(name), new Site()];
  test.before(async () => {
    await site.start(options);
    await site.fill();
    await prepare?.(site);
  });
  test.after(async () => {
    await site.alerts.stop();
    await site.stop();
  });
  const drill = (titles, follow, variant = []) =>
    test(titles.concat(variant).join('; '), async () => {
      await follow(new Page(site, titles));
      await site.settled();
      await site.coldStartAndCompare();
    });
  function run(lacking) {
    test('no value or PIN has leaked on the way', () => site.stop());
    const missing = 'it needs METACONTROLLER_BIN, and prometheus on PATH or apt-get to fetch it';
    test.run(metacontrollerPath() && prometheusPath() ? lacking : missing);
  }
  return { drill, site, run };
}
