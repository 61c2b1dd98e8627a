import { Fault } from '../../api/fault.ts';
import type { KeyId } from '../../api/wire/kms-node.ts';
import type { TokenDiscovery } from '../discovery/token-discovery.ts';
import { tokensNamed } from '../discovery/token.ts';
import { openKeyFile } from './kek.ts';

/** What the plugin needs of the node's tokens, whichever process has them. */
export interface TokenCalls {
  openKey(id: KeyId, file: Buffer): Promise<Buffer>;
  retryPin(serial: string, lastTry: boolean): Promise<void>;
}

function whyNone(discovery: TokenDiscovery): Fault {
  if (!discovery.settled) return new Fault('LoginPending', 'the tokens are being opened');
  const closed = discovery.states().find(({ fault }) => fault)?.fault;
  if (closed) return Fault.of(closed);
  const fix = "plug in one of the pool's, or run `kubectl hsm encryption recover` here";
  return discovery.fault ?? new Fault('NoToken', `this node has no token; ${fix}`);
}

/** `identify` is whether a token that opens may be written to. */
export function localTokenCalls(discovery: TokenDiscovery, identify: boolean): TokenCalls {
  return {
    async openKey(id, file) {
      let failure: unknown;
      for (const { opened } of discovery.tokens) {
        try {
          if (opened?.storage.unreachable) throw opened.storage.unreachable;
          if (opened) return await openKeyFile(id, file, await opened.keyring.openers());
        } catch (error) {
          failure ??= error;
        }
      }
      throw failure ?? whyNone(discovery);
    },
    async retryPin(serial, lastTry) {
      const [token, another] = tokensNamed(discovery.tokens, serial);
      if (token && !another) return token.retryPin(lastTry, identify);
      const listed =
        discovery.tokens.map((each) => `${each.serial} at ${each.state().devicePath}`).join(', ') || 'none';
      throw new Fault('NotFound', `name one of this node's tokens, by serial number or by path; it has ${listed}`);
    },
  };
}
