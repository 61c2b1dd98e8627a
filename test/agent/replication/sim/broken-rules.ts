const LOST = ['acknowledged write lost', 'delete undone', 'false absence'];
const FOREIGN = ['foreign value served', 'foreign token changed', 'identity given away'];
const CHOICE = 'agent/replication/pool-choice.ts';

/** Rules of the protocol, how to break each in the source, and the violations that must then be found. */
export const BROKEN_RULES = {
  'a minority acknowledges a write': {
    edits: [
      [
        'agent/replication/writer.ts',
        'const took = await spread(term, record)',
        'const took = await spread({ ...term, quorum: { ...term.quorum, need: 1 } }, record)',
      ],
    ],
    finds: LOST,
  },
  'a revoked token is let in': {
    edits: [
      ['api/roster.ts', '!hasRevoked(roster) || (roster.approved', 'true || (roster.approved'],
      ['agent/replication/admission.ts', 'if (!hasRevoked(roster) || this.isExamining) return;', 'if (this) return;'],
    ],
    finds: ['a revoked token was given something', 'a revocation was undone'],
  },
  'a serial number passes for a key': {
    edits: [['api/roster.ts', '!hasRevoked(roster) || (roster.approved', 'true || (roster.approved']],
    finds: ['a revoked token was given something', 'a revocation was undone'],
  },
  'a conversion destroys a chunk before it is copied': {
    edits: [
      [
        'agent/store/convert.ts',
        'if (label === object.label) continue;',
        'if (label === object.label) continue; await destroyCopies(parsed.index, () => true);',
      ],
    ],
    finds: [...LOST, 'no convergence'],
  },
  'tokens ignore the epoch fence': {
    edits: [['agent/replication/token-replica.ts', 'if (epoch < this.membership.epoch) throw superseded();', '']],
    finds: ['compare-and-set won twice', 'one version acknowledged twice'],
  },
  'a tombstone is dropped while a member is away': {
    edits: [
      ['agent/replication/tombstones.ts', 'if (view.missing.length > 0) return [];', ''],
      ['agent/replication/tombstones.ts', 'need: roster.members.length', 'need: term.quorum.need'],
    ],
    finds: ['delete undone'],
  },
  'versions are ordered by the clock': {
    edits: [
      [
        'api/record.ts',
        'a.version - b.version ||',
        'compareText(a.writtenAt, b.writtenAt) || a.version - b.version ||',
      ],
    ],
    finds: LOST,
  },
  'a minority says "absent"': {
    edits: [['agent/replication/reader.ts', 'hearing.quorate ? notFound(path)', 'true ? notFound(path)']],
    finds: ['false absence'],
  },
  'a read shows what only a minority holds': {
    edits: [['agent/replication/write-back.ts', 'if (need <= 0) return;', 'return;']],
    finds: ['a read went back'],
  },
  'the hooks deliver whatever is read': {
    edits: [['hooks/providers/hsm/snapshot.ts', 'return order < 0 ||', 'return false &&']],
    finds: ['delivered value went backwards'],
  },
  'a token that is behind never catches up': {
    edits: [['agent/replication/coordinator.ts', 'of lag) {', 'of lag.slice(0, 0)) {']],
    finds: ['no convergence'],
  },
  'a returning token is believed over the pool': {
    edits: [['agent/replication/membership.ts', '!ours && missedCollection', 'false']],
    finds: ['delete undone'],
  },
  'a pool is taken on as soon as one of its tokens is seen': {
    edits: [[CHOICE, ' || waited < wait', '']],
    finds: FOREIGN,
  },
  'a pool that was taken on unasked cannot be contested': {
    edits: [[CHOICE, ', provisional: true', '']],
    finds: FOREIGN,
  },
  'agents believe a state Secret that went back': {
    edits: [[CHOICE, 'if (follows ||', 'if (true ||']],
    finds: [...FOREIGN, ...LOST, 'no recovery', 'no convergence'],
  },
  'a fork passes for the pool': {
    edits: [['api/roster.ts', ' || held.stamp[0] > ours.stamp[0]', '']],
    finds: ['foreign value served'],
  },
  'forks with as many forced changes are not told apart': {
    edits: [['api/roster.ts', 'own !== theirs;', 'false;']],
    finds: FOREIGN,
  },
  'a call reaches a token that has been replugged since': {
    edits: [['platform/pool/link.ts', '{ ...input, instance }', 'input']],
    finds: [...FOREIGN, 'a copy counted as the member'],
  },
  'identities are shared with any token in view': {
    edits: [
      [
        'agent/replication/identities.ts',
        '({ members, joining }: PoolView): Replica[] => [',
        '({ members, joining, foreign }: PoolView): Replica[] => [...foreign,',
      ],
    ],
    finds: ['identity given away'],
  },
  'two tokens with one id are taken for a network HSM': {
    edits: [['agent/replication/twin-check.ts', 'probe ? nonce === probe.nonce : alike', 'true']],
    finds: ['a copy counted as the member'],
  },
  "a tombstone's age is read from the wall clock": {
    edits: [['agent/replication/tombstones.ts', 'this.#world.elapsed()', 'this.#world.now()']],
    finds: ['history purged early'],
  },
  "another pool's token is given our new PIN": {
    edits: [['agent/pin/token-pin.ts', 'context.poolPins?.isForeign(membership) ? undefined', 'false ? undefined']],
    finds: ['foreign token changed'],
  },
  'a refused PIN is offered again': {
    edits: [['agent/pin/login-guard.ts', 'if (blocker) throw', 'if (false) throw']],
    finds: ['a PIN cost two tries'],
  },
  'a write with nothing to change is never stored': {
    edits: [['agent/replication/writer.ts', 'same && !unheard && !forgotten', 'same']],
    finds: LOST,
  },
};
