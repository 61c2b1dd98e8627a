import { Fault } from '../../../api/fault.ts';
import type { KmsList } from '../../../api/wire/kms.ts';

const MASK = '<hidden-by-infisical>';

export interface Entry {
  key: string;
  value: string;
  path: string;
}

/** One value per key, in order. Of the scope's own the last wins, and an import adds only what is still absent. */
export function entriesOf({ secrets, imports }: KmsList): Entry[] {
  const merged = new Map(secrets.map((secret) => [secret.secretKey, secret]));
  for (const { secretPath, secrets: imported } of imports ?? []) {
    for (const secret of imported)
      if (!merged.has(secret.secretKey)) merged.set(secret.secretKey, { ...secret, secretPath });
  }
  const all = [...merged.values()].toSorted((a, b) => (a.secretKey < b.secretKey ? -1 : 1));
  // Leaving it out instead would take a key from a running application.
  const hidden = all.find(({ secretValue, secretValueHidden }) => secretValueHidden || secretValue === MASK);
  if (hidden) {
    const cause = `the server hides the value of ${JSON.stringify(hidden.secretKey.slice(0, 253))}`;
    throw new Fault('ValueHidden', `${cause}; let the identity read values, or narrow the scope`);
  }
  return all.map(({ secretKey, secretValue, secretPath }) => ({
    key: secretKey,
    value: secretValue,
    path: secretPath ?? '',
  }));
}
