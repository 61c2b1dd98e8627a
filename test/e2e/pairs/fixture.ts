// Compares what the recorder holds with test/fixtures/pairs/. RECORD=1 writes those files instead.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { stringify } from 'yaml';
import { CONFIG_MAPS, SECRETS } from '../../../api/kube/resource.ts';
import { pause } from '../../../platform/schedule.ts';
import { eventually } from '../../suite.ts';
import { answerOf, normalise, requestOf, written } from './normalise.ts';

const FOLDER = join(import.meta.dirname, '../../fixtures/pairs');
const TARGET_KINDS = { Secret: SECRETS, ConfigMap: CONFIG_MAPS };
/** A recording has nothing to wait for, so it takes what has stood for longer than a hook's own recheck. */
const STILL_MS = 4000;

function stateOf({ metadata: { annotations = {} }, status, spec, kind }) {
  if (kind === 'Secret') return annotations['hsm.j5t.io/push-status']?.split(':')[0];
  if (kind !== 'Deployment') return status?.conditions?.find(({ type }) => type === 'Ready')?.reason;
  if (!annotations['hsm.j5t.io/reload-baseline'] || annotations['hsm.j5t.io/reload-pending']) return 'Waiting';
  return spec.template.metadata.annotations?.['hsm.j5t.io/restart'] ? 'Restarted' : 'Watched';
}

function assertSame(file, snapshot) {
  if (snapshot === readFileSync(file, 'utf8')) return;
  // uvu's own diff prints every line of the file.
  const { stdout } = spawnSync('diff', ['-u', '--show-function-line=^[A-Za-z]', file, '-'], { input: snapshot });
  assert.unreachable(`the pairs differ from their recording:\n${stdout}`);
}

export class Fixture {
  names = {};
  compared = new Set();
  #patienceMs = 120_000;

  constructor(stack, recorder) {
    this.stack = stack;
    this.recorder = recorder;
  }

  /** The last pair of an object, once it is about the object as it is now and its answer changes nothing. */
  async #settled(id, state) {
    const [hook, key] = id.split(' ');
    const { request, answer } = this.recorder.pairs.get(`${hook}/sync ${key}`) ?? {};
    assert.ok(answer, `${id} has no answer`);
    const sent = request.parent ?? request.object;
    const live = await this.stack.get({ ...sent, plural: `${sent.kind.toLowerCase()}s` }, key);
    assert.is(stateOf(live), state, `${id} is ${stateOf(live)}, not ${state}: ${JSON.stringify(live.status)}`);
    assert.is(sent.metadata.resourceVersion, live.metadata.resourceVersion, `${id} has changed since its last request`);
    assert.is(answer.status, 429, `${id} is still being changed`);
    const customize = this.recorder.pairs.get(`${hook}/customize ${key}`)?.answer;
    this.compared.add(hook);
    return { request: requestOf(request), answer: answerOf(answer), customize: customize && answerOf(customize) };
  }

  async #snapshot(states, targets) {
    const snapshot = {};
    for (const [id, state] of Object.entries(states)) snapshot[id] = await this.#settled(id, state);
    for (const id of targets) {
      const [kind, key] = id.split(' ');
      const target = await this.stack.get(TARGET_KINDS[kind], key);
      snapshot[id] = target ? written(target) : 'absent';
    }
    return stringify(normalise(snapshot, this.names), { sortMapEntries: true, lineWidth: 0 });
  }

  /**
   * `states` gives, by `HOOK NAMESPACE/NAME`, the reason that each object settles at. `targets`, each
   * `KIND NAMESPACE/NAME`, are what the hooks write themselves, and so is in no request.
   */
  async holds(name, states, targets = []) {
    const file = join(FOLDER, `${name}.yaml`);
    const check = async () => {
      await pause(200);
      const snapshot = await this.#snapshot(states, targets);
      if (!process.env.RECORD) return assertSame(file, snapshot);
      await pause(STILL_MS);
      assert.fixture(await this.#snapshot(states, targets), snapshot, `${name} does not settle`);
      mkdirSync(FOLDER, { recursive: true });
      return writeFileSync(file, snapshot);
    };
    await eventually.passes(check, this.#patienceMs).catch((error) => {
      // The run has failed, and what is left only adds to the report.
      this.#patienceMs = 20_000;
      throw error;
    });
  }
}
