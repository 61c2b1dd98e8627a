import { isOpenSc } from '../../agent/entry/usb.ts';
import { Fault } from '../../api/fault.ts';
import { countTokens } from '../backend/direct-token.ts';
import { counted } from '../output.ts';
import { checkLibccid } from './libccid.ts';

/** The checks of direct mode. They offer no PIN. */
export const directChecksOf = (library: string): Record<string, () => Promise<string>> => ({
  ...(isOpenSc(library) && { libccid: () => checkLibccid() }),

  async tokens() {
    const count = await countTokens(library);
    if (count > 0) return `${counted(count, 'token')} found`;
    const pcscd = isOpenSc(library) ? ', and check that pcscd runs and that no agent has the token' : '';
    throw new Fault('NoToken', `${library} lists no token; plug one in${pcscd}`);
  },
});
