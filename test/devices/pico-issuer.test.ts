// The simulated card does not sign, so this runs only on the firmware.
import * as assert from 'uvu/assert';
import { requestFor, verdictOn } from '../openssl.ts';
import { CardAgent, flashWith } from './card-agent.ts';
import { CHIPS, picoSuites } from './pico-rig.ts';

const fetchIssuer = async () => ({ commonName: 'Lab', allow: [{ dnsNames: ['*.lab.example'] }] });

picoSuites(
  'an issuer',
  import.meta.url,
  (test, rig) => {
    test('signs in a few APDUs with no login, keeps its root, and leaves the secrets readable', async () => {
      const [card] = rig.cards;
      await card.reset(await flashWith(card, 3));
      const start = async (remembered) => {
        await card.plug();
        const agent = new CardAgent({ slots: true }, { fetchIssuer, remembered });
        await agent.ready();
        return [agent, { issuer: 'lab', token: agent.discovery.states()[0].membership.id }];
      };
      let [agent, on] = await start();
      try {
        card.resetCounts();
        const { roots } = await agent.calls.issuerRoots(on);
        const making = card.apdus;
        await agent.stop();
        await card.unplug();
        [agent, on] = await start(agent.remembered);
        assert.equal((await agent.calls.issuerRoots(on)).roots, roots);

        card.resetCounts();
        const order = { request: requestFor('DNS:a.lab.example'), requester: {}, usages: [] };
        for (let count = 0; count < 20; count++) {
          const { chain } = await agent.calls.issuerSign({ ...on, roots: [roots[0].id], order });
          assert.is(verdictOn(chain, roots[0].certificate), 'OK');
        }
        console.error(`    ${making} APDUs for the key and the root, and ${card.apdus} for 20 certificates`);
        assert.ok(card.apdus <= 20 * 3, `${card.apdus} APDUs`);
        assert.is(card.logins, 0);
        await agent.write('after', { key: 'value' });
        assert.is((await agent.calls.list({})).paths.length, 4);
      } finally {
        await agent.stop();
      }
    });
  },
  { chips: { firmware: CHIPS.firmware } },
);
