// Each fault does its harm, and gives the function that ends it.
import { cpSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { nodeName } from '../../dev/layout.ts';
import { DEV_PIN, softHsmIn } from '../../dev/softhsm.ts';
import { plug, unplug } from '../../dev/tokens.ts';
import { realToken } from '../agent/store/real-token.ts';
import { eventually } from '../suite.ts';
import { unlessGone } from './network.ts';

export const NODES = 3;
export const TOKEN_OBJECTS = 80;
export const AGENTS = Array.from({ length: NODES }, (_, at) => `hsm-secrets.dev-discovery.${nodeName(at + 1)}`);
/** These may end the hooks or an agent, whose memory then cannot be followed. */
export const RESTARTING = ['kill-hooks', 'kill-agent', 'restore-etcd'];
const CONTROL_PLANE = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'etcd'];
const nothing = () => undefined;

const signal = (pid, name) => pid && unlessGone(() => process.kill(pid, name));
const freeze = (pid) => (signal(pid, 'SIGSTOP'), () => signal(pid, 'SIGCONT'));

/** `parts` has the stack, the fake KMS server, the network, and `recordAnew`, which restarts the record of the targets. */
export function faultsOf(parts, dice) {
  const { stack, kms } = parts;
  const { pick } = dice;
  const pidOf = (name) => stack.processes.pidOf(name);
  const kill = (name) => (pidOf(name) ? stack.kill(name) : nothing);

  /** Mostly the primary's, since every write passes through it. */
  function anAgent() {
    const [any, wantsPrimary] = [pick(AGENTS), dice.chance(0.6)];
    return (wantsPrimary && AGENTS.find((name) => name.endsWith(`.${parts.primaryNode}`))) || any;
  }
  function aWorker() {
    const pid = pidOf(anAgent());
    const workers = unlessGone(() => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')) ?? '';
    return Number(pick(workers.split(' ').filter(Boolean)));
  }

  return {
    'kill-hooks': () => kill('hooks'),
    'kill-agent': () => kill(anAgent()),
    'kill-engine': () => kill('engine'),
    'kill-api-server': () => kill('kube-apiserver'),
    'kill-worker': () => (signal(aWorker(), 'SIGKILL'), nothing),
    'freeze-hooks': () => freeze(pidOf('hooks')),
    'freeze-agent': () => freeze(pidOf(anAgent())),
    'freeze-engine': () => freeze(pidOf('engine')),
    'freeze-worker': () => freeze(aWorker()),
    'cut-stream': () => (kms.cutStreams(), nothing),
    partition() {
      const agent = anAgent();
      const peers = AGENTS.filter((name) => name !== agent);
      return parts.network.cut(agent, pick([['hooks', ...peers], ['hooks'], peers, peers.slice(1)]));
    },
    /** etcd goes back to how it was at the fault's start. The operator keeps running, as it does on worker nodes. */
    async 'restore-etcd'() {
      const [data, copy] = [join(stack.dir, 'etcd'), join(stack.dir, 'etcd-copy')];
      const thaw = freeze(await eventually(() => pidOf('etcd')));
      cpSync(data, copy, { recursive: true });
      thaw();
      return async () => {
        // The restore itself turns the Secrets back.
        stack.disconnect();
        const starts = CONTROL_PLANE.map(kill);
        await eventually(() => !CONTROL_PLANE.some(pidOf));
        rmSync(data, { recursive: true });
        renameSync(copy, data);
        for (const start of starts) start();
        await parts.recordAnew();
      };
    },
    'unplug-token'() {
      const [serial, node] = [pick(stack.serials), dice.between(1, NODES)];
      unplug(stack.dir, serial);
      // With another node's disk, it would be another member.
      return () => plug(stack.dir, serial, parts.usesDisks ? undefined : node);
    },
    /** One token misses some writes, and is then the only one. The waits are the fault's timing, and check nothing. */
    async 'stale-token'() {
      const stale = pick(stack.serials);
      const others = stack.serials.filter((serial) => serial !== stale);
      unplug(stack.dir, stale);
      await delay(6000);
      for (const serial of others) unplug(stack.dir, serial);
      await delay(3000);
      plug(stack.dir, stale);
      await delay(3000);
      return () => others.map((serial) => plug(stack.dir, serial));
    },
    /** Another program takes all of its room, while it is out of the node. A label that is a path would be a secret, and be mirrored. */
    'fill-token'() {
      const serial = pick(stack.serials);
      const folder = join(stack.dir, 'tokens', serial);
      const files = () => readdirSync(join(folder, 'store'), { recursive: true });
      unplug(stack.dir, serial);
      const before = new Set(files());
      realToken(softHsmIn(folder), DEV_PIN).plant(
        Array.from({ length: TOKEN_OBJECTS }, (_, at) => [`not a path ${at}`, 'x', 'other']),
      );
      const fillers = files().filter((file) => !before.has(file));
      plug(stack.dir, serial);
      return () => {
        unplug(stack.dir, serial);
        for (const file of fillers) rmSync(join(folder, 'store', file));
        plug(stack.dir, serial);
      };
    },
  };
}
