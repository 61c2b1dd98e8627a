import { Fault } from '../../api/fault.ts';
import type { Handlers, TokenCall, TokenState } from '../../api/wire/agent.ts';
import type { Replica } from '../../platform/pool/view.ts';
import type { Opened } from '../discovery/token.ts';

/** An open token of this node, as the pool's code sees any token. `recipientOf` knows only the pool's own tokens. */
export function localReplica(
  node: string,
  state: () => TokenState,
  { tokenReplica, keyring }: Opened,
  recipientOf: (token: string) => string | undefined,
): Replica {
  const calls: Handlers<TokenCall> = {
    ...tokenReplica.calls,
    async shareIdentities({ withToken }) {
      const recipient = recipientOf(withToken);
      if (!recipient || !recipientOf(tokenReplica.membership.id))
        throw new Fault('Superseded', 'identities pass only between tokens that are known to be of this pool');
      return { identities: await keyring.shareWith(recipient) };
    },
  };
  let cached: TokenState | undefined;
  return {
    node,
    // Most callers never look at the state, which takes a pass over every path.
    get state(): TokenState {
      return (cached ??= state());
    },
    membership: tokenReplica.membership,
    heads: tokenReplica.store.heads,
    calls,
  };
}
