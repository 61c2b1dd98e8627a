// Sealing and opening what the pool's identities protect: a backup's identities, sealed values and OpenBao's shares.
export { openIdentities } from '../envelope/keyring.ts';
export { openValue, scopesOf, sealValue } from '../envelope/sealed-value.ts';
export { type Initialised, initOf, openBundle } from '../openbao/bundle.ts';
