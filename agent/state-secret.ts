import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type * as z from 'zod';
import { Fault, isFault, parseJson } from '../api/fault.ts';
import { Secret } from '../api/kube/object.ts';
import { SECRETS } from '../api/kube/resource.ts';
import { keyOf, type ObjectName, stateSecretName } from '../api/names.ts';
import { pinIn } from '../api/pin.ts';
import { Remembered } from '../api/roster.ts';
import type { Kube } from '../platform/kube/client.ts';
import { compareAndSet } from '../platform/kube/compare-and-set.ts';
import { Watch } from '../platform/kube/watch.ts';
import type { PoolMemory } from './replication/pool-choice.ts';
import { type Ledger, Logins } from './pin/ledger.ts';
import { PinRecords, type PinRecordStore } from './pin/pool-pins.ts';
import { Sequences, type SequenceStore } from './store/disk/checkpoints.ts';
import { newSoPin, type ProvisioningNotes } from './pin/provision.ts';

const SO_PIN = 'so-pin';
const POOL = 'pool.v1';
const PINS = 'pins.v1';
const DISKS = 'disks.v1';
const loginsKey = (token: string): string => `logins.v1.${token}`;
const provisioningKey = (place: string): string =>
  `provisioning.v1.${createHash('sha256').update(place).digest('hex').slice(0, 24)}`;

type Data = Secret['data'];
/** Text by key. Null removes a key. */
type Edit = Record<string, string | null>;

function documentIn<T>(data: Data | undefined, key: string, schema: z.ZodType<T>, absent: T): T {
  const value = data?.[key];
  return value === undefined
    ? absent
    : parseJson(schema, Buffer.from(value, 'base64').toString(), `the state Secret's key ${key}`);
}

/** For a document that is asked for several times a second. It is parsed again only when its text has changed. */
function cachedDocument<T>(key: string, schema: z.ZodType<T>, absent: T): (data: Data | undefined) => T {
  let last: { text: string | undefined; value: T } = { text: undefined, value: absent };
  return (data) => {
    if (data?.[key] !== last.text) last = { text: data?.[key], value: documentIn(data, key, schema, absent) };
    return last.value;
  };
}

/** The one Secret that a pool's agents write: login attempts, the SO-PIN, which pool this is, and how far each disk has got. */
export class StateSecret implements Ledger, PinRecordStore, ProvisioningNotes, PoolMemory, SequenceStore {
  readonly watch: Watch<Secret>;
  readonly #kube: Kube;
  readonly #at: ObjectName;
  readonly #queue = pLimit(1);
  /** The result of this agent's last write, until the watch has caught up with it. */
  #written: Secret | undefined;
  readonly #pool = cachedDocument<Remembered>(POOL, Remembered, { revision: 0 });
  readonly #pins = cachedDocument<PinRecords | undefined>(PINS, PinRecords, undefined);

  constructor(kube: Kube, device: ObjectName, onChange: () => void) {
    this.#kube = kube;
    this.#at = { namespace: device.namespace, name: stateSecretName(device.name) };
    const { namespace, name } = this.#at;
    this.watch = new Watch(kube, {
      resource: SECRETS,
      schema: Secret,
      namespace,
      fieldSelector: `metadata.name=${name}`,
      onChange,
    });
  }

  keys(): string[] {
    const prefix = loginsKey('');
    return Object.keys(this.#data() ?? {}).flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []));
  }

  peek(token: string): Logins {
    return documentIn(this.#data(), loginsKey(token), Logins, { attempts: [] });
  }

  update(token: string, change: (logins: Logins) => Promise<Logins>): Promise<void> {
    return this.#edit(async (data) => {
      const logins = documentIn(data, loginsKey(token), Logins, { attempts: [] });
      const next = await change(logins);
      return isDeepStrictEqual(next, logins) ? {} : { [loginsKey(token)]: JSON.stringify(next) };
    });
  }

  pinRecords(): PinRecords | undefined {
    return this.#pins(this.#data());
  }

  updatePinRecords(change: (records: PinRecords | undefined) => PinRecords): Promise<void> {
    return this.#edit(async (data): Promise<Edit> => {
      const records = documentIn(data, PINS, PinRecords.optional(), undefined);
      const next = change(records);
      return next === records ? {} : { [PINS]: JSON.stringify(next) };
    });
  }

  sequences(): Sequences {
    return documentIn(this.#data(), DISKS, Sequences, []);
  }

  updateSequences(change: (stored: Sequences) => Sequences): Promise<void> {
    return this.#edit(async (data) => ({ [DISKS]: JSON.stringify(change(documentIn(data, DISKS, Sequences, []))) }));
  }

  soPin(): string | undefined {
    return pinIn(this.#data(), SO_PIN);
  }

  isProvisioning(place: string): boolean {
    return this.#data()?.[provisioningKey(place)] !== undefined;
  }

  async beginProvisioning(place: string): Promise<string> {
    let soPin = newSoPin();
    await this.#edit(async (data) => {
      soPin = pinIn(data, SO_PIN) ?? soPin;
      return { [SO_PIN]: soPin, [provisioningKey(place)]: place };
    });
    return soPin;
  }

  endProvisioning(place: string): Promise<void> {
    return this.#edit(async () => ({ [provisioningKey(place)]: null }));
  }

  current(): Remembered {
    return this.#pool(this.#data());
  }

  replace(from: number, next: Omit<Remembered, 'revision'>, to: number): Promise<void> {
    return this.#edit(async (data): Promise<Edit> => {
      const { revision } = documentIn(data, POOL, Remembered, { revision: 0 });
      return revision === from ? { [POOL]: JSON.stringify({ ...next, revision: to }) } : {};
    });
  }

  #data(): Data | undefined {
    const watched = this.watch.items.get(keyOf(this.#at));
    const version = (secret: Secret | undefined): bigint => BigInt(secret?.metadata.resourceVersion ?? 0);
    if (!watched || version(watched) >= version(this.#written)) this.#written = undefined;
    return (this.#written ?? watched)?.data;
  }

  #edit(decide: (data: Data) => Promise<Edit>): Promise<void> {
    return this.#queue(async () => {
      for (let attempt = 0; ; attempt++) {
        const secret = await this.#kube.get(SECRETS, this.#at, Secret);
        if (!secret)
          throw new Fault(
            'KubernetesFailed',
            `Secret ${keyOf(this.#at)} is missing; the operator creates it within a minute`,
          );
        const edits = Object.entries(await decide(secret.data));
        if (edits.length === 0) return;
        const data = Object.fromEntries(
          edits.map(([key, text]) => [key, text && Buffer.from(text).toString('base64')]),
        );
        try {
          this.#written = await compareAndSet(this.#kube, secret, data);
          return;
        } catch (error) {
          if (!isFault(error, 'Conflict') || attempt === 20) throw error;
        }
      }
    });
  }
}
