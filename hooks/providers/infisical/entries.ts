import { Fault } from '../../../api/fault.ts';
import type { KmsFolder, KmsScope } from '../../../api/kinds/kms-secret.ts';
import type { KmsList } from '../../../api/wire/kms.ts';

const MASK = '<hidden-by-infisical>';

export interface Entry {
  key: string;
  value: string;
  path: string;
}

type Listed = KmsList['secrets'][number];

export const quoted = (name: string): string => JSON.stringify(name.slice(0, 253));

/**
 * One value per key, in order. The scope's own beat the imported. Among either the last wins, as it does when the
 * server is asked for one key.
 */
export function entriesOf({ secrets, imports }: KmsList): Entry[] {
  const imported = (imports ?? []).flatMap(({ secretPath, secrets: all }) =>
    all.map((each) => ({ ...each, secretPath })),
  );
  const merged = new Map([...imported, ...secrets].map((secret): [string, Listed] => [secret.secretKey, secret]));
  const all = [...merged.values()].toSorted((a, b) => (a.secretKey < b.secretKey ? -1 : 1));
  // Leaving it out instead would take a key from a running application.
  const hidden = all.find(({ secretValue, secretValueHidden }) => secretValueHidden || secretValue === MASK);
  if (hidden) {
    const cause = `the server hides the value of ${quoted(hidden.secretKey)}`;
    throw new Fault('ValueHidden', `${cause}; let the identity read values, or narrow the scope`);
  }
  return all.map(({ secretKey, secretValue, secretPath }) => ({
    key: secretKey,
    value: secretValue,
    path: secretPath ?? '',
  }));
}

/** A key that a recursive read finds with two values. Its folders have no order, so neither is the server's choice. */
export function ambiguousKeyOf({ secrets, imports }: KmsList): string | undefined {
  const own = new Set(secrets.map(({ secretKey }) => secretKey));
  const imported = (imports ?? []).flatMap((each) => each.secrets).filter(({ secretKey }) => !own.has(secretKey));
  const rivals = [...secrets, ...imported];
  const last = new Map(rivals.map(({ secretKey, secretValue }) => [secretKey, secretValue]));
  return rivals
    .filter(({ secretKey, secretValue }) => last.get(secretKey) !== secretValue)
    .map(({ secretKey }) => secretKey)
    .toSorted()[0];
}

/** Every key of a reply, by the folder that holds it, in an order that does not depend on the reply's. */
export function foldersOf({ secrets, imports }: KmsList, { envSlug, secretsPath }: KmsScope): KmsFolder[] {
  const folders = new Map<string, KmsFolder>();
  function add(folder: Omit<KmsFolder, 'keys'>, key: string): void {
    const id = JSON.stringify(folder);
    if (!folders.get(id)?.keys.push(key)) folders.set(id, { ...folder, keys: [key] });
  }
  for (const { secretPath, secretKey } of secrets)
    add({ environment: envSlug, path: secretPath ?? secretsPath }, secretKey);
  for (const { environment, secretPath, secrets: all } of imports ?? [])
    for (const { secretKey } of all)
      add({ environment: environment ?? envSlug, path: secretPath ?? '/', imported: true }, secretKey);
  return [...folders]
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([, folder]) => ({ ...folder, keys: [...new Set(folder.keys)].toSorted() }));
}
