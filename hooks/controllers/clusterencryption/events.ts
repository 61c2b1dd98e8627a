import type { ConfigFile } from '../../../api/wire/encryption-file.ts';
import {
  encrypts,
  idOf,
  type Key,
  labelOf,
  type Rule,
  type Rules,
  sameKey,
} from '../../../api/wire/encryption-rules.ts';
import type { Effect } from '../../runtime/controller.ts';
import { normal } from '../../runtime/events.ts';
import type { StoredKey } from './key-secret.ts';

/** With encryption off, the key that turned it off stands for the write key. */
const writeKeyOf = ({ writer, keys, leaving }: Rule): Key | undefined =>
  writer ?? (leaving ? undefined : keys.find((key) => !encrypts(key)));

function changesOf(was: Rule | undefined, is: Rule | undefined, keys: StoredKey[]): [reason: string, what: string][] {
  if (!was) return [['EncryptionResourceAdded', 'were added, with no write key']];
  if (!is) return [['EncryptionResourceRemoved', 'are decrypted, and were removed']];
  const changes: [string, string][] = [];
  const [from, to] = [writeKeyOf(was), writeKeyOf(is)];
  if (!from && to) changes.push(['EncryptionKeyPromoted', `are written with key ${labelOf(to)}`]);
  if (from && !to) changes.push(['EncryptionKeyRemoved', `are no longer written with key ${labelOf(from)}`]);
  if (from && to && !sameKey(from, to)) {
    const written = `are written with key ${labelOf(to)}`;
    const { internalReason, externalReason } = keys.find(({ id }) => id === idOf(to)) ?? {};
    changes.push(['EncryptionWriteKeyChanged', `${written} instead of ${labelOf(from)}`]);
    if (internalReason === 'external-reason-changed')
      changes.push(['EncryptionWriteKeyTriggeredExternal', `${written}, because of "${externalReason}"`]);
    else if (internalReason) changes.push(['EncryptionWriteKeyTriggeredInternal', `${written}: ${internalReason}`]);
  }
  if (was.keys.length !== is.keys.length)
    changes.push(['EncryptionReadKeysChanged', `can be read with the keys ${is.keys.map(labelOf).join(', ')}`]);
  return changes;
}

/** What a new revision changes. */
export function eventsOf(before: Rules, { rules, lineage }: ConfigFile, keys: StoredKey[]): Effect[] {
  // An entry with no key, as a node has before its first, encrypts nothing.
  const earlier = new Map([...before].filter(([, rule]) => rule.keys.length > 0));
  return [...new Set([...earlier.keys(), ...rules.keys()])].flatMap((resource) =>
    changesOf(earlier.get(resource), rules.get(resource), keys).map(([reason, what]) =>
      normal(reason, `in revision ${lineage?.revision}, ${resource} ${what}`),
    ),
  );
}
