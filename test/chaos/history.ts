// Checks one path's history for linearizability. Each write has a value of its own, so a read names the write it saw.
// A write is {value, began, ended, outcome}, and a read {value, began, ended}. The outcomes are:
// - acknowledged: it took effect between `began` and `ended`;
// - refused: it never takes effect;
// - unconfirmed: it may take effect later too, but not after an acknowledged write that began once it had ended.

const describe = ({ value, began, ended, outcome }) =>
  `${outcome ? `the ${outcome} write` : 'a read'} of ${value} (${Math.round(began)} to ${Math.round(ended)} ms)`;

/** A write and its reads stand together in any valid order. This keeps what decides their place. */
function groupOf(write, reads) {
  const acknowledged = write.outcome === 'acknowledged';
  const certain = acknowledged ? [write, ...reads] : reads;
  return {
    write,
    firstToEnd: certain.reduce((a, b) => (b.ended < a.ended ? b : a)),
    lastToBegin: [write, ...reads].reduce((a, b) => (b.began > a.began ? b : a)),
  };
}

/** The two operations by which group `a` must come before group `b`, if there are any. */
function precedence(a, b) {
  if (a === b) return undefined;
  if (a.firstToEnd.ended < b.lastToBegin.began) return [a.firstToEnd, b.lastToBegin];
  return b.write.outcome === 'acknowledged' && a.write.ended < b.write.began ? [a.write, b.write] : undefined;
}

/** Every group that is left has another before it, so going back from any of them leads round a circle. */
function circleIn(groups) {
  const chain = [groups[0]];
  for (;;) {
    const earlier = groups.find((group) => precedence(group, chain[0]));
    const circle = [earlier, ...chain.slice(0, chain.indexOf(earlier) + 1)];
    if (circle.length > 1) return circle.slice(1).map((group, at) => precedence(circle[at], group));
    chain.unshift(earlier);
  }
}

/** Why no order of the operations explains what was read, or nothing if one does. */
export function violationIn({ writes, reads }) {
  const byValue = new Map(writes.map((write) => [write.value, { write, seen: [] }]));
  for (const read of reads) {
    const { write, seen } = byValue.get(read.value) ?? {};
    if (!write) return `${describe(read)} saw what nobody wrote`;
    if (write.outcome === 'refused' || read.ended < write.began) return `${describe(read)} saw ${describe(write)}`;
    seen.push(read);
  }
  const left = [...byValue.values()]
    .filter(({ write, seen }) => write.outcome === 'acknowledged' || seen.length > 0)
    .map(({ write, seen }) => groupOf(write, seen))
    .toSorted((a, b) => a.write.began - b.write.began);
  while (left.length > 0) {
    const first = left.findIndex((group) => !left.some((other) => precedence(other, group)));
    if (first < 0)
      return circleIn(left)
        .map((pair) => pair.map(describe).join(' came before '))
        .join(', but ');
    left.splice(first, 1);
  }
  return undefined;
}
