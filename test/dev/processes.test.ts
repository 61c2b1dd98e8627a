import { existsSync, rmSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { Processes } from '../../dev/processes.ts';
import { scratch, suite } from '../suite.ts';

const test = suite("a stack's processes");

test('are stopped even after their folder has been deleted', async () => {
  const dir = scratch();
  const processes = new Processes(dir);
  processes.note('supervisor', process.pid);
  processes.start('sleeper', { command: 'sleep', args: ['60'] });
  const pid = processes.pidOf('sleeper');
  assert.ok(existsSync(`/proc/${pid}`));
  rmSync(dir, { recursive: true });
  await processes.stopAll();
  assert.not.ok(existsSync(`/proc/${pid}`));
});

test.run();
