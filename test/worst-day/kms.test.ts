// Routine tasks in a cluster whose etcd only the tokens can decrypt. node-1 is the control plane.
import * as assert from 'uvu/assert';
import { SECRETS } from '../../api/kube/resource.ts';
import { MARKER } from '../e2e/cluster.ts';
import { eventually } from '../suite.ts';
import { drills } from './drill.ts';

const { drill, site, run } = drills('drills under kms', { nodes: 2, tokens: 2 }, () => site.encrypt());
const { alerts } = site;

drill(['move a token to another node', 'Tokens on control-plane nodes'], async (page) => {
  const [[moved], [other]] = [site.pluggedInto(1), site.pluggedInto(2)];
  site.plug(moved, 2);
  await eventually.passes(async () => {
    const { message } = await site.encryptionShows('Ready', 'False');
    assert.match(message, /node-1 could not read etcd.*no token/, message);
  }, site.patienceMs);
  await site.healthy();
  await eventually.passes(() => site.hsm.refused('doctor', 5, 'node-1 could not read etcd'));
  page.says('a control-plane node must keep one');
  site.plug(other, 1);
  await page.prints('kubectl hsm encryption status', 'CanStartCold: True');
});

drill(['HSMPinSecretWrong'], async (page) => {
  const [old, pin] = [site.pin, `by-hand-${MARKER}`];
  await site.hsm('rotate-pin --force', { input: `${old}\n${pin}\n${pin}\n` });
  site.pin = pin;
  await site.healthy();
  await site.setPinSecret({ pin: old });
  await alerts.fires('HSMPinSecretWrong');
  await page.prints('kubectl hsm doctor', /FAIL.*hsm-pin/s, { code: 5 });
  page.says('that is the newest PIN');
  await site.setPinSecret({ pin });
  await alerts.clears('HSMPinSecretWrong');
});

drill(['change the PIN'], async (page) => {
  const [second, third] = [`second-${MARKER}`, `third-${MARKER}`];
  await page.run('kubectl hsm rotate-pin', { input: `${site.pin}\n${second}\n${second}\ny\n` });
  page.says('The operator removes `old-pin`');
  await eventually(async () => !(await site.get(SECRETS, 'hsm-secrets/hsm-pin')).data['old-pin'], site.patienceMs);

  const [away] = site.pluggedInto(2);
  await site.unplug(away);
  page.says('In one commit, set `pin` to the new PIN and add `old-pin` with the old one');
  await site.setPinSecret({ pin: third, 'old-pin': second });
  site.pin = third;
  page.says('Plug in or forget any that is away');
  site.plug(away);
  await page.prints('kubectl hsm pool', /Accepted.*\n.*Accepted/);
  page.says('In a second commit, remove `old-pin`');
  await site.setPinSecret({ pin: third });
});

run();
