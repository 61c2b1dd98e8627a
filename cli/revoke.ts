import { setTimeout as delay } from 'node:timers/promises';
import type { PoolReply } from '../api/wire/rest.ts';
import type { Pool } from './backend/pool.ts';
import { counted, print, warn } from './output.ts';
import type { Globals } from './plugin.ts';
import { confirm } from './pool-choices.ts';

const GENERATION_MS = 60_000;

/** Resolves to the pool once every member that is present has the new generation, or once it has waited long enough. */
async function newGeneration(pool: Pool, before: string[]): Promise<PoolReply> {
  for (const deadline = Date.now() + GENERATION_MS; ; await delay(250)) {
    const reply = await pool.tokens();
    const recipients = (reply.recipients ?? []).filter((recipient) => !before.includes(recipient));
    if (recipients.length > 0 || Date.now() > deadline) return { ...reply, recipients };
  }
}

export async function revokeToken(globals: Globals, pool: Pool, name: string, force: boolean): Promise<void> {
  const before = await pool.tokens();
  if (!force) {
    const risk = `Token ${name} will be shut out for good, and from now on a token joins only after \`kubectl hsm pool add\`.`;
    await confirm(risk, `Revoke token ${name}?`);
  }
  const { serial } = await pool.revoke(name);
  // Nothing records when the token was taken, so every secret counts.
  const { secrets: exposed } = await pool.list();
  const { recipients = [] } = await newGeneration(pool, before.recipients ?? []);
  if (recipients.length === 0)
    warn('not every member has the new identity yet, so nothing can be sealed; see `kubectl hsm pool`');
  const lines = [
    `Token ${serial} is revoked, and gets nothing that is made from now on.`,
    ...recipients.map((recipient) => `The pool's new recipient is ${recipient}`),
    '',
    'Whoever has the token and its PIN can still read what was made before. So:',
    '  1. Change the PIN, with `kubectl hsm rotate-pin`.',
    `  2. Give new values to these ${counted(exposed.length, 'secret')}, and to those deleted lately:`,
    ...exposed.map((path) => `       ${path}`),
    "  3. Give new values to sealed secrets, since Git's history keeps the old files. Where nobody else",
    '     has that history, `kubectl hsm reseal FILE...` is enough.',
    '  4. Make a new backup, and guard or destroy the earlier ones.',
    "  5. Guard or destroy etcd's earlier snapshots. Under `kms`, its keys are now rotated for you.",
    "  6. Guard each OpenBaoServer's `<name>-openbao-shares`, and its copies: the token opens them.",
    '  7. Give clients the new bundle of each HSMIssuer, and issue again what `kubectl hsm issuers` lists.',
  ];
  await print(globals, { serial, recipients, exposed }, lines.join('\n'));
}
