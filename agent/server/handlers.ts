import { Fault, isFault } from '../../api/fault.ts';
import type { HSMIssuerSpec } from '../../api/kinds/hsm-issuer.ts';
import type { CallName, Handlers, In } from '../../api/wire/agent.ts';
import { idOf, newestOf, type Replica } from '../../platform/pool/view.ts';
import { within } from '../../platform/schedule.ts';
import type { Keyring } from '../envelope/keyring.ts';
import type { Authority } from '../issuer/authority.ts';
import { openBaoCalls } from '../openbao/calls.ts';
import { envelopeCalls, trusteesOf } from '../replication/identities.ts';
import { type Quorum, quorumOf } from '../replication/quorum.ts';
import { history, list, read } from '../replication/reader.ts';
import { restoreEarlier } from '../replication/restore.ts';
import { replicaFor } from '../replication/replica.ts';
import { type PoolCoordinator, theOne } from '../replication/coordinator.ts';
import { type Opened, type Token, tokensNamed } from '../discovery/token.ts';
import { REAL_WORLD } from '../world.ts';

const RESCAN_WAIT_MS = 1500;

export interface Parts {
  coordinator: PoolCoordinator;
  tokens: () => Token[];
  localReplicas: () => Replica[];
  storedSoPin: () => string | undefined;
  fetchIssuer: (name: string) => Promise<HSMIssuerSpec | undefined>;
  setRescanSeconds: (seconds: number) => void;
}

/** What each call of the agent's protocol does. */
export function handlersOf({
  coordinator,
  tokens,
  localReplicas,
  storedSoPin,
  fetchIssuer,
  setRescanSeconds,
}: Parts): Handlers<CallName> {
  const quorum = (): Quorum => quorumOf(coordinator.view(), REAL_WORLD);

  const on = (input: In<'catalog'>): Replica['calls'] => replicaFor(localReplicas(), input).calls;
  const closedToken = (serial: string): Token => theOne(tokensNamed(tokens(), serial), serial, 'token');

  function openMembers(): Opened[] {
    const ids = coordinator.view().members.map(idOf);
    return tokens().flatMap(({ opened }) =>
      opened?.tokenReplica.twinCheck.isAnnounced && ids.includes(opened.tokenReplica.membership.id) ? [opened] : [],
    );
  }

  /** Certificates need a large library, which a pool with no issuer never loads. */
  async function authorityOf({ issuer, token }: In<'issuerRoots'>): Promise<Authority> {
    const [spec, { Authority: Loaded }] = await Promise.all([fetchIssuer(issuer), import('../issuer/authority.ts')]);
    if (!spec) throw new Fault('NotFound', `there is no HSMIssuer ${issuer}`);
    const opened = openMembers().find(({ tokenReplica }) => tokenReplica.membership.id === token);
    if (!opened) throw new Fault('NoToken', `token ${token} is not open on this node as a member`);
    return new Loaded(opened, issuer, spec, REAL_WORLD);
  }

  async function memberKeyring(): Promise<Keyring> {
    const keyrings = openMembers().map(({ keyring }) => keyring);
    const [fullest] = keyrings.toSorted((a, b) => b.identities.length - a.identities.length);
    if (!fullest) throw new Fault('NoToken', 'no member of the pool is open on this node');
    return fullest;
  }

  async function approve(token: Token): Promise<void> {
    await coordinator.approve(await token.examine());
    // The cluster's note may take a moment more to reach this node.
    await token.tend(true).catch((error: unknown) => isFault(error, 'NotApproved', 'Revoked') || Promise.reject(error));
    const id = token.opened?.tokenReplica.membership.id;
    if (id && coordinator.view().foreign.map(idOf).includes(id)) await coordinator.add(id);
  }

  async function takeOverUpstream(): Promise<{ paths: number }> {
    const ours = trusteesOf(coordinator.view()).map(({ heads }) => heads);
    const stores = tokens().flatMap(({ opened }) => opened?.tokenReplica.store ?? []);
    const counts = await Promise.all(
      stores.filter(({ heads }) => ours.includes(heads)).map((store) => store.takeOverUpstream()),
    );
    return { paths: Math.max(0, ...counts) };
  }

  /** A duplicate joins as a new token, so that it is filled before it counts. */
  async function addMember(serial: string): Promise<void> {
    const unapproved = tokensNamed(tokens(), serial).filter(({ fault }) => isFault(fault, 'NotApproved', 'Revoked'));
    if (unapproved.length > 0) return approve(theOne(unapproved, serial, 'token'));
    const duplicates = tokens().flatMap((token) => {
      const { duplicateOf: id } = token.state();
      return id && [token.serial, id].includes(serial) ? [{ id, opened: token.opened }] : [];
    });
    if (duplicates.length === 0) return coordinator.add(serial);
    const { id, opened } = theOne(duplicates, serial, 'token');
    await coordinator.vacate(id);
    await opened?.tokenReplica.twinCheck.release();
  }

  const tokenRecipients = (): string[] => trusteesOf(coordinator.view()).flatMap(({ state }) => state.recipient ?? []);
  const done = (): Record<string, never> => ({});
  return {
    read: ({ path, version }) => read(quorum(), path, version),
    list: () => list(quorum()),
    history: ({ path }) => history(quorum(), path),
    writeTicket: async ({ path }) => ({ ticket: await coordinator.primary.ticket(path) }),
    write: ({ ticket, ...write }) => coordinator.primary.write(write, ticket),
    restoreNewest: (saved) => coordinator.primary.restore(saved),
    restoreEarlier: (saved) => coordinator.primary.lead((term) => restoreEarlier(term, saved)),
    addMember: ({ serial }) => addMember(serial).then(done),
    forgetMember: ({ serial, force }) => coordinator.forget(serial, force).then(done),
    revokeMember: async ({ serial }) => ({ serial: await coordinator.revoke(serial) }),
    setStorage: (input) => coordinator.setStorage(input).then(done),
    takeOverUpstream,
    usePool: ({ serial }) => coordinator.use(serial).then(done),
    retryPin: ({ serial, lastTry }) => closedToken(serial).retryPin(lastTry, true).then(done),
    async unblockPin({ serial, soPin = storedSoPin() }) {
      if (!soPin) throw new Fault('InvalidInput', 'no SO-PIN is stored for this pool; give one with --so-pin-file');
      return closedToken(serial).unblock(soPin, true).then(done);
    },
    async rescanNow() {
      // A card may take longer, and a failure shows in the token's state.
      const rescans = Promise.allSettled(tokens().flatMap(({ opened }) => opened?.tokenReplica.store.rescan() ?? []));
      await within<unknown>(RESCAN_WAIT_MS, rescans, () => undefined);
      return {};
    },
    rescanEvery: async ({ seconds }) => (setRescanSeconds(seconds), done()),
    ...envelopeCalls(memberKeyring, tokenRecipients, () => coordinator.view().roster),
    ...openBaoCalls(async () => {
      const keyring = await memberKeyring();
      return { identities: newestOf(keyring, coordinator.view().roster), openers: () => keyring.openers() };
    }, tokenRecipients),
    issuerRoots: async (input) => (await authorityOf(input)).roots(),
    issuerSign: async (input) => (await authorityOf(input)).sign(input.order, input.roots),

    inspect: async (input) => on(input).inspect(input),
    catalog: async (input) => on(input).catalog(input),
    fetch: async (input) => on(input).fetch(input),
    put: async (input) => on(input).put(input),
    advance: async (input) => on(input).advance(input),
    purge: async (input) => on(input).purge(input),
    probe: async (input) => on(input).probe(input),
    shareIdentities: async (input) => on(input).shareIdentities(input),
  };
}
