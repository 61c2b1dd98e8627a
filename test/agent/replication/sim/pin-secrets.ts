import { isDeepStrictEqual } from 'node:util';
import { Fault } from '../../../../api/fault.ts';
import { FAKE_PIN } from '../../../fakes/token.ts';

/** A FAKE of the PIN Secret, and of the state Secret's keys about PINs. Agents see a change at once. */
export class PinSecrets {
  /** Nothing, while the Secret is missing. */
  pins = { current: FAKE_PIN };
  /** The salt is fixed, so that all schedules share their slow digests. */
  state = { logins: {}, records: { salt: 'salt', tokens: [], retired: [] } };

  /** Counts the times that the state was lost. */
  era = 0;

  /** Puts back an earlier state, or none. */
  goBack(state = new PinSecrets().state) {
    this.state = state;
    this.era++;
  }

  /** What an agent's tokens are given. `request` is the wait for the API server, and may fail. */
  contextOf(request, current) {
    const peek = (key) => this.state.logins[key] ?? { attempts: [] };
    const update = async (key, change) => {
      for (;;) {
        await request();
        const before = peek(key);
        const next = await change(before);
        if (!isDeepStrictEqual(peek(key), before)) continue;
        this.state = { ...this.state, logins: { ...this.state.logins, [key]: next } };
        return;
      }
    };
    const updatePinRecords = async (change) => {
      await request();
      this.state = { ...this.state, records: change(this.state.records) };
    };
    const pins = () => {
      if (!this.pins) throw new Fault('PinMissing', 'the PIN Secret is missing');
      return { ...this.pins, source: 'the Secret' };
    };
    return {
      pins,
      ledger: { peek, update },
      store: { current, pinRecords: () => this.state.records, updatePinRecords },
    };
  }
}
