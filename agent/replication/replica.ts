import { Fault } from '../../api/fault.ts';
import type { Handlers, In, TokenCall, TokenState } from '../../api/wire/agent.ts';
import { idOf, type Replica } from '../../platform/pool/view.ts';
import type { Opened } from '../discovery/token.ts';

/** A token of this node, which the pool sees while it is open and has passed its `TwinCheck`. */
export interface LocalToken {
  opened: Opened | undefined;
  state(): TokenState;
}

/** This node's tokens, as the pool's code sees any token. `recipientOf` knows only the pool's own tokens. */
export function announcedReplicas(
  node: string,
  tokens: LocalToken[],
  remoteReplicas: () => Replica[],
  recipientOf: (token: string) => string | undefined,
): Replica[] {
  const announced = (): Replica[] =>
    tokens.flatMap((token) =>
      token.opened?.tokenReplica.twinCheck.isAnnounced
        ? [localReplica(node, () => token.state(), token.opened, recipientOf)]
        : [],
    );
  for (const { opened } of tokens) opened?.tokenReplica.twinCheck.screen(() => [...announced(), ...remoteReplicas()]);
  return announced();
}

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

/** The token that a peer's call is for. */
export function replicaFor(local: Replica[], { token, instance }: In<'catalog'>): Replica {
  const replica = local.find((each) => idOf(each) === token && (!instance || each.state.instance === instance));
  if (!replica) throw new Fault('NoToken', 'the token is no longer open on this node');
  return replica;
}
