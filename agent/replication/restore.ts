// Writes a backup's versions under their own numbers. The newest goes first and its history beneath it, so that no
// reader is ever given an old value, however a restore ends.
import { createHash } from 'node:crypto';
import { type Head, LINEAGE } from '../../api/record.ts';
import type { In, Out, Written } from '../../api/wire/agent.ts';
import { idOf } from '../../platform/pool/view.ts';
import { agree, poll, type Term } from './quorum.ts';
import { headIn, holdersOf } from './reader.ts';
import { survey } from './survey.ts';
import { publish, requireVersion, successor, versionFloor } from './writer.ts';

/** A record names its ancestors before they are written. Deriving their ids lets a second run find their places. */
const ancestorId = ({ id }: Head, version: number): string =>
  createHash('sha256').update(`${id}:${version}`).digest('base64url').slice(0, id.length);

/** Waits for every member that is present: one that is only slow must cost no version its number. */
const patient = (term: Term): Term => ({
  ...term,
  quorum: { ...term.quorum, need: Math.max(term.quorum.need, term.quorum.members.length) },
});

/** If the pool has used the version's number already, it takes the next, and is history under its own where it can be. */
export async function restoreNewest(term: Term, saved: In<'restoreNewest'>): Promise<Written> {
  const { path, version, writtenAt, data, metadata } = saved;
  const surveyed = await survey(patient(term), path);
  const { base } = surveyed;
  requireVersion(path, base, saved.ifVersion);
  const floor = Math.max(versionFloor(term, surveyed), version - 1);
  const record = successor(term, path, base, { data, metadata, head: saved }, floor);
  const { head } = record;
  const ancestors = [...new Set([version, ...saved.earlier])]
    .filter((earlier) => earlier < head.version && earlier > (base?.version ?? 0))
    .toSorted((a, b) => b - a)
    .map((earlier) => ancestorId(head, earlier));
  head.replaces = [...ancestors, ...head.replaces].slice(0, Math.max(LINEAGE, ancestors.length));
  if (writtenAt) head.writtenAt = writtenAt;
  return { version: head.version, keys: Object.keys(data).length, changed: true, holders: await publish(term, record) };
}

/** Fills a place that `restoreNewest` left, on each member that has the record above it. Members keep what they can. */
export async function restoreEarlier(term: Term, saved: In<'restoreEarlier'>): Promise<Out<'restoreEarlier'>> {
  const { path, version, writtenAt, data, metadata } = saved;
  const { quorum, epoch } = patient(term);
  const answers = await agree(quorum, (replica) => replica.calls.inspect({ token: idOf(replica), path }));
  const heir = headIn(answers);
  const id = heir && ancestorId(heir, version);
  if (!heir || !id || !heir.replaces.includes(id)) return {};
  const replaces = heir.replaces.slice(heir.replaces.indexOf(id) + 1);
  const head = {
    ...heir,
    version,
    id,
    writtenAt: writtenAt || heir.writtenAt,
    replaces,
    author: saved.author,
    expires: undefined,
  };
  const members = holdersOf(answers, heir);
  const { faults } = await poll({ ...quorum, members }, (replica) =>
    replica.calls.put({ token: idOf(replica), record: { head, data, metadata }, epoch, asHistory: true }),
  );
  const fault = faults.find(({ reason }) => reason !== 'NoRoom');
  if (fault) throw fault;
  return {};
}
