import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import pLimit from 'p-limit';
import { suite as uvuSuite } from 'uvu';
import * as assert from 'uvu/assert';

const ALONGSIDE_AT_ONCE = 4;

const loud = (hook) => async (context) => {
  try {
    await hook(context);
  } catch (error) {
    console.error(error);
    throw error;
  }
};

/** A uvu suite whose hooks print what they throw. ONLY=text runs just the tests with that text in their name. */
export function suite(name) {
  const inner = uvuSuite(name);
  let count = 0;
  const starts = [];
  const isChosen = (title) => `${name}: ${title}`.includes(process.env.ONLY ?? '');
  const test = (title, body) => {
    if (!isChosen(title)) return;
    count++;
    inner(title, body);
  };
  return Object.assign(test, {
    /**
     * A test that mostly waits. It starts once the `before` hooks have run, beside the others, and is reported in its
     * place. So it must depend on no other test, nor on `beforeEach` or `afterEach`.
     */
    alongside(title, body) {
      let running;
      if (isChosen(title)) starts.push((limit) => (running = limit(body)).catch(() => undefined));
      test(title, () => running);
    },
    before: (hook) => inner.before(loud(hook)),
    after: (hook) => inner.after(loud(hook)),
    beforeEach: (hook) => inner.before.each(loud(hook)),
    afterEach: (hook) => inner.after.each(loud(hook)),
    /** Runs the suite, unless `missing` says what this host lacks for it. */
    run(missing) {
      if (count === 0) return;
      inner.before(() => {
        const limit = pLimit(ALONGSIDE_AT_ONCE);
        for (const start of starts) void start(limit);
      });
      if (!missing) return inner.run();
      console.log(`Skipped "${name}": ${missing}`);
      const skipped = uvuSuite(name);
      for (let each = 0; each < count; each++) skipped.skip(name);
      skipped.run();
    },
  });
}

/** Repeats `check` until it gives a truthy value, and resolves to that. A throw counts as "not yet". */
export async function eventually(check, ms = 60_000) {
  for (const deadline = Date.now() + ms; ; await delay(25)) {
    try {
      const result = await check();
      if (!result) throw new Error(`still ${result} after ${ms} ms: ${check}`);
      return result;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Repeats `work`, which asserts and gives nothing, until it does not throw. */
eventually.passes = (work, ms) => eventually(async () => (await work(), true), ms);

/** Asserts that `work` fails with a Fault of this reason, and resolves to the Fault. */
export async function fails(work, reason, message) {
  try {
    await (typeof work === 'function' ? work() : work);
  } catch (error) {
    assert.is(error.reason, reason, `expected ${reason}, got ${error.reason ?? error.stack}: ${error.message}`);
    if (message) assert.match(error.message, message);
    return error;
  }
  return assert.unreachable(`expected ${reason}, and nothing failed`);
}

const scratchFolders = [];
process.on('exit', () => {
  for (const folder of scratchFolders) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});

/** A new folder that is removed when the process ends. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'hsm-secrets-test-'));
  if (!process.env.KEEP) scratchFolders.push(folder);
  return folder;
}
