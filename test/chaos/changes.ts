// What a pool goes through once in its life. Each change begins with a round, so that the round's faults strike it.
import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import * as assert from 'uvu/assert';
import { HSM_DEVICES } from '../../api/kube/resource.ts';
import { RECORDS_DIR } from '../../api/names.ts';
import { hostPath, nodeName } from '../../dev/layout.ts';
import { newToken, plug, unplug } from '../../dev/tokens.ts';

export const CHANGES = ['convert', 'move', 'revoke'];

/** `parts.usesDisks` tells the faults to leave each token on its node. */
export function changesOf(parts, chosen, endsOn) {
  const { stack } = parts;
  const tokens = async () => (await stack.api('GET', '/hsm/pool')).data.tokens;
  const everyMember = async (holds = () => true) => {
    const found = await tokens();
    return found.length === stack.serials.length && found.every((token) => token.health === 'Healthy' && holds(token));
  };
  const healthOf = async (serial) => (await tokens()).find(({ serialNumber }) => serialNumber === serial)?.health;
  const hsm = (args) => void stack.hsm(args).catch(() => undefined);
  const objectsOf = (serial) => readdirSync(join(stack.dir, 'tokens', serial, 'store'), { recursive: true });

  /** A step is asked for again at each round, since a restore of etcd may have undone the request. */
  async function* configure(name, spec, holds) {
    while (!(await everyMember(holds).catch(() => false))) {
      await stack.patch(HSM_DEVICES, 'hsm-secrets/dev', { spec }).catch(() => undefined);
      yield name;
    }
  }

  async function* until(name, isDone, ask) {
    while (!(await isDone().catch(() => false))) {
      await ask?.();
      yield name;
    }
  }

  async function* convert() {
    yield* configure('to format 1', { recordFormat: 1 }, ({ recordFormat }) => recordFormat === 1);
    yield* configure('to format 2', { recordFormat: 2 }, ({ recordFormat }) => recordFormat === 2);
  }

  async function* moveToNodes() {
    parts.usesDisks = true;
    for (const [at, serial] of stack.serials.entries()) plug(stack.dir, serial, at + 1);
    const spec = { storage: 'node', recoveryRecipients: [await identityToRecipient(await generateIdentity())] };
    yield* configure('to the nodes', spec, ({ storage }) => storage === 'node');
    const before = (await tokens()).map(({ tokenId }) => tokenId);
    const root = hostPath(stack.dir, nodeName(1), RECORDS_DIR);
    // In one step: a folder that the agent writes to while it is emptied is an altered one, and waits for a person.
    for (const folder of readdirSync(root)) renameSync(join(root, folder), join(stack.dir, `wiped-${folder}`));
    const isRefilled = async () =>
      (await everyMember()) && (await tokens()).some(({ tokenId }) => !before.includes(tokenId));
    yield* until('a wiped disk', isRefilled);
  }

  async function* revoke() {
    const stolen = stack.serials.pop();
    unplug(stack.dir, stolen);
    const held = objectsOf(stolen);
    const isRevoked = async () => (await stack.pool()).revoked?.includes(stolen) && (await everyMember());
    yield* until('a revocation', isRevoked, () => hsm(`pool revoke ${stolen} --force`));

    const fresh = await newToken(stack.dir);
    for (const serial of [stolen, fresh]) plug(stack.dir, serial, stack.serials.length + 1);
    const approve = async () => (await healthOf(fresh).catch(String)) === 'NotApproved' && hsm(`pool add ${fresh}`);
    const isReplaced = async () => (await healthOf(fresh)) === 'Healthy' && (await healthOf(stolen)) === 'Revoked';
    yield* until('an approval', isReplaced, approve);
    stack.serials.push(fresh);
    unplug(stack.dir, stolen);
    assert.equal(objectsOf(stolen), held, 'the revoked token was written to');
  }

  async function* moveBack() {
    yield* configure('to the tokens', { storage: 'token' }, ({ storage }) => storage === 'token');
    parts.usesDisks = false;
  }

  return (async function* all() {
    if (chosen.includes('convert')) yield* convert();
    if (chosen.includes('move')) yield* moveToNodes();
    if (chosen.includes('revoke')) yield* revoke();
    if (chosen.includes('move') && endsOn === 'token') yield* moveBack();
  })();
}
