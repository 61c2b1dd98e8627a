// A store on any module, without the login guard, and the records and foreign objects that tests put on it.
import { createHash } from 'node:crypto';
import { TokenKey } from '../../../agent/envelope/token-key.ts';
import { profileOf } from '../../../agent/pkcs11/profile.ts';
import { Session, slotsByKey } from '../../../agent/pkcs11/session.ts';
import { Store } from '../../../agent/store/store.ts';
import { LINEAGE } from '../../../api/record.ts';
import { FAKE_PIN } from '../../fakes/token.ts';
import { Dice, seeded } from '../../seeded.ts';

export const UPSTREAM = 'hsm-secrets-operator';
const SALT = 'test-salt';

/** Bytes that depend only on the seed. */
export const bytesOf = (seed, length) => createHash('shake256', { outputLength: length }).update(String(seed)).digest();

/** Its seed may be any text. */
export const seededRandom = (seed) => new Dice(seeded(bytesOf(seed, 4).readUInt32BE()));

let ids = 0;
const newId = () => String(ids++).padStart(11, '0');

export async function openSession(module, { pin = FAKE_PIN, capacity = {} } = {}) {
  const slots = slotsByKey(await module.exclusively(() => module.call('slots')));
  const [key, slot] = [...slots].find(([, { pinSet }]) => pinSet);
  const login = (_slot, handle) => module.call('login', handle, 'user', pin);
  return new Session(module, key, slot, profileOf(module.manufacturer, slot, capacity), login);
}

/** With `encrypted`, it gives the token a key and marks it, unless that has been done. */
export async function openStore(module, { history = 1, encrypted = false, ...options } = {}) {
  const session = await openSession(module, options);
  const clock = { now: 0 };
  const changes = [];
  const world = { now: () => clock.now, elapsed: () => clock.now, newId, grace: async () => undefined };
  const key = new TokenKey(session);
  const deriveKey = (id) => key.deriveDataKey(id);
  const store = new Store(session, { history, world, deriveKey, onChange: (paths) => changes.push(...paths) });
  store.useSalt(SALT);
  await store.open();
  Object.assign(store, { session, key, clock, changes });
  if (encrypted) await encrypt(store);
  return store;
}

export async function encrypt(store) {
  if (store.inventory.marks.length > 0) return;
  await store.key.ensure(store);
  await store.mark(store.inventory.dataKey ?? (await store.key.newDataKey()));
}

export const dataOf = (values) =>
  Object.fromEntries(Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]));

/** The version that follows the store's newest. With no values it is a tombstone. */
export function next(store, path, values, metadata = {}) {
  const [base] = store.versions(path);
  const id = newId();
  const head = {
    path,
    version: (base?.version ?? 0) + 1,
    epoch: 1,
    id,
    writtenAt: new Date(Number(id) * 1000).toISOString(),
    replaces: base && !base.damaged ? [base.id, ...base.replaces].slice(0, LINEAGE) : [],
    ...(Object.keys(values).length === 0 && { deleted: true }),
  };
  return { head, metadata, data: dataOf(values) };
}

export async function write(store, path, values, metadata) {
  const record = next(store, path, values, metadata);
  await store.put(record);
  return record;
}

/** A path's values in base64. An absent or deleted path has none. */
export const read = async (store, path) => (store.versions(path).length > 0 ? (await store.fetch(path)).data : {});

/** A secret as upstream stores it, as rows of label, value and application. */
export function upstreamObjects(path, values, version, metadata = {}) {
  const labels = { 'sync.timestamp': '2026-07-07T12:00:00Z', 'sync.version': String(version), ...metadata.labels };
  return [
    ...Object.entries(values).map(([key, value]) => [key === 'data' ? path : `${path}/${key}`, value, UPSTREAM]),
    [`${path}/_metadata`, JSON.stringify({ ...metadata, labels }), UPSTREAM],
  ];
}
