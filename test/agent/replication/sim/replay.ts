// `npx tsx test/agent/replication/sim/replay.ts SEED` prints everything that happens in one schedule, and then its violations.
// With a second seed, it runs the whole range, and prints only the counts and the violations.
import { simulate, simulateAll } from './schedule.ts';

const [first = 1, last] = process.argv.slice(2).map(Number);
console.log(JSON.stringify(await (last ? simulateAll(first, last) : simulate(first, console.log)), undefined, 1));
