import { generateIdentity, identityToRecipient } from 'age-encryption';
import { type Initialised, initOf, openBundle, openIdentities } from '../agent/entry/envelopes.ts';
import { Fault, parse } from '../api/fault.ts';
import { Name } from '../api/kinds/kind.ts';
import type { ObjectName } from '../api/names.ts';
import { MAX_BACKUP_BYTES } from '../api/wire/backup.ts';
import { backupIn } from '../platform/backup.ts';
import { SHARES_KEY, sharesName, sharesPath } from '../api/wire/openbao-names.ts';
import { openFor } from '../platform/envelope.ts';
import { readManifests, SecretManifest } from './input/document.ts';
import { isAgeFile, readAgeFile } from './input/age-file.ts';
import { identitiesIn } from './input/identities.ts';
import { withPool } from './backend/with-pool.ts';
import type { Globals } from './plugin.ts';
import { type Pool, readIfPresent } from './backend/pool.ts';

export type Sources = { filename?: string; identity?: string };

/** The pool's identities leave a token only sealed, here to a key that ends with this process. */
async function keysOf(pool: Pool): Promise<string[]> {
  const own = await generateIdentity();
  const { sealed } = await pool.exportIdentities([await identityToRecipient(own)]);
  if (sealed) return openIdentities(sealed, [own]);
  throw new Fault('SharesUnreadable', 'this token holds no key of a pool; use one of the pool, or --identity');
}

const absent = (where: string, what: string): Fault =>
  new Fault('SharesMissing', `${where} has no ${what}; give the shares' Secret, as kubectl prints it, with --filename`);

async function sealedIn(file: string, server: ObjectName, keys: string[]): Promise<string> {
  // Standard input can be read only once, and a manifest is what is piped.
  const bytes = file === '-' ? undefined : await readAgeFile(file, MAX_BACKUP_BYTES);
  if (!bytes || !isAgeFile(bytes)) {
    const secrets = (await readManifests(file)).flatMap((each) => SecretManifest.safeParse(each).data ?? []);
    const secret = secrets.find(
      ({ metadata: { name, namespace = server.namespace } }) =>
        name === sharesName(server.name) && namespace === server.namespace,
    );
    const sealed = secret?.data?.[SHARES_KEY.shares];
    if (!sealed) throw absent(file, `Secret ${sharesName(server.name)} with the key ${SHARES_KEY.shares}`);
    return sealed;
  }
  // Whatever does not open as a backup is tried as the shares' own envelope, which says what is wrong with it.
  const backup = await openFor('backup', bytes, keys, ['pool']).catch(() => undefined);
  if (!backup) return bytes.toString('base64');
  const { secrets } = backupIn(backup.toString());
  const sealed = secrets.find(({ path }) => path === sharesPath(server))?.data[SHARES_KEY.shares];
  if (!sealed) throw absent('the backup', `path "${sharesPath(server)}"`);
  return sealed;
}

async function sealedOn(pool: Pool, server: ObjectName): Promise<string> {
  const sealed = (await readIfPresent(pool, sharesPath(server)))?.data[SHARES_KEY.shares];
  if (!sealed) throw absent('the token', `path "${sharesPath(server)}"`);
  return sealed;
}

/** With a file and a recovery key, it needs neither a cluster nor a token. */
export async function recoverShares(
  globals: Globals,
  server: ObjectName,
  { filename, identity }: Sources,
): Promise<Initialised> {
  for (const part of ['namespace', 'name'] as const) parse(Name, server[part], `the ${part}`);
  async function open(sealed: string, keys: string[]): Promise<Initialised> {
    const bundle = await openBundle(sealed, server, keys);
    return { ...bundle, init: initOf(bundle, server) };
  }
  const given = identity === undefined ? undefined : await identitiesIn(identity);
  if (given && filename !== undefined) return open(await sealedIn(filename, server, given), given);
  return withPool(globals, async (pool) => {
    const keys = given ?? (await keysOf(pool));
    return open(await (filename === undefined ? sealedOn(pool, server) : sealedIn(filename, server, keys)), keys);
  });
}
