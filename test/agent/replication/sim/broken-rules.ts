const LOST = ['acknowledged write lost', 'delete undone', 'false absence'];

/** Rules of the protocol, how to break each in the source, and the violations that must then be found. */
export const BROKEN_RULES = {
  'a minority acknowledges a write': {
    edits: [
      [
        'agent/replication/writer.ts',
        'await spread(term, next)',
        'await spread({ ...term, quorum: { ...quorum, need: 1 } }, next)',
      ],
    ],
    finds: LOST,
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
  'a write with nothing to change is never stored': {
    edits: [['agent/replication/writer.ts', 'same && !unheard && !forgotten', 'same']],
    finds: LOST,
  },
};
