import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { LIMITS } from '../../api/secret.ts';
import { MAX_BACKUP_BYTES } from '../../api/wire/backup.ts';
import { seal } from '../../platform/envelope.ts';
import { MARKER } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';

const { test, stack, run } = onStack('a large backup');

test('the pool opens and restores it, and its agent is never given up on', async () => {
  await stack.deliver('default/bystander', { key: MARKER });
  const recipients = await eventually(async () => (await stack.pool()).recipients?.[0]);
  const secrets = Array.from({ length: 49 }, (_, at) => {
    const data = { key: randomBytes(LIMITS.valueBytes).toString('base64') };
    return { path: `large/${at}`, version: 1, writtenAt: '', metadata: {}, data };
  });
  const file = await seal('backup', JSON.stringify({ format: 2, createdAt: '', secrets }), [recipients]);
  assert.ok(file.length > MAX_BACKUP_BYTES);
  writeFileSync(join(stack.dir, 'large.age'), file);

  const { created } = await stack.hsm.json('restore large.age', { timeout: 600_000 });
  assert.is(created.length, secrets.length);
  assert.ok((await stack.api('GET', '/hsm/secrets/large%2F48')).data.data.key === secrets[48].data.key);
  assert.not.match(JSON.stringify(await stack.events('default/bystander')), 'AgentUnreachable');
});

run();
