// One token, opened with no cluster: the agent's own login, store, reader and writer.
export { isOpenSc, libraryOf } from '../discovery/modules.ts';
export { hasLabel } from '../discovery/selection.ts';
export { type Opened, Token } from '../discovery/token.ts';
export { type Ledger, Logins, memoryLedger } from '../pin/ledger.ts';
export type { Pins } from '../pin/login-guard.ts';
export { newSoPin, provision, type ProvisioningNotes } from '../pin/provision.ts';
export { solePin, sourceOf } from '../pin/saved-pin.ts';
export type { Slot } from '../pkcs11/driver.ts';
export { Module } from '../pkcs11/module.ts';
export { slotsByKey } from '../pkcs11/session.ts';
export { WorkerChannel } from '../pkcs11/worker-channel.ts';
export { envelopeCalls } from '../replication/identities.ts';
export type { Quorum } from '../replication/quorum.ts';
export { history, list, read } from '../replication/reader.ts';
export { localReplica } from '../replication/replica.ts';
export { commit } from '../replication/writer.ts';
export { REAL_WORLD } from '../world.ts';
