import { Fault, isFault } from '../../api/fault.ts';
import type { Backup, SavedVersion } from '../../api/wire/backup.ts';
import type { PoolReply, SecretReply } from '../../api/wire/rest.ts';
import { type Pool, readIfPresent } from '../backend/pool.ts';
import { progress } from '../output.ts';

/** Told each reason why the backup may be old or short. It throws, unless a partial backup will do. */
type Doubt = (fault: Fault) => void;

const noMajority = (): Fault =>
  new Fault(
    'NoQuorum',
    "too few of the pool's tokens answer to rule out newer data; plug in the others, in their cluster",
  );

/** Every acknowledged write is on a majority, so any majority has it, unless a record there cannot be read. */
function doubtAbout({ tokens, quorate, held }: PoolReply): Fault | undefined {
  if (held) return new Fault('PoolChanged', held);
  // A token that has never been in a pool is all there is.
  const members = tokens.some(({ member }) => member) ? tokens.filter(({ member }) => member) : tokens;
  const present = members.filter(({ health }) => health !== 'Missing');
  if (!quorate || 2 * present.length <= members.length) return noMajority();
  const damaged = present.filter(({ health }) => health === 'Damaged');
  if (2 * (present.length - damaged.length) > members.length) return undefined;
  const causes = damaged.map(({ serialNumber, message }) => `token ${serialNumber} is damaged (${message})`);
  return new Fault('RecordDamaged', `${causes.join(', ')}; see \`kubectl hsm pool\``);
}

const savedOf = ({ version, writtenAt, author, metadata, data }: SecretReply): SavedVersion => ({
  version,
  writtenAt,
  author,
  metadata,
  data,
});

/** The kept versions below `newest`, newest first. One that is replaced or deleted meanwhile is left out. */
async function readEarlier(pool: Pool, { path, version: newest }: SecretReply): Promise<SavedVersion[]> {
  const earlier: SavedVersion[] = [];
  try {
    for (const { revision, version, state } of newest > 1 ? await pool.history(path) : []) {
      const isWanted = revision === `${version}` && version < newest && state !== 'deleted' && state !== 'damaged';
      if (isWanted) earlier.push(savedOf(await pool.read(path, version)));
    }
  } catch (error) {
    if (!isFault(error, 'VersionNotKept', 'PathNotFound')) throw error;
  }
  return earlier;
}

export async function readPool(pool: Pool, doubt: Doubt): Promise<Pick<Backup, 'pool' | 'secrets'>> {
  async function checkTokens(): Promise<string | undefined> {
    const reply = await pool.tokens();
    const fault = doubtAbout(reply);
    if (fault) doubt(fault);
    return reply.id;
  }
  const id = await checkTokens();
  const listing = await pool.list();
  if (!listing.quorate) doubt(noMajority());
  const step = progress('Read', listing.count);
  const secrets: Backup['secrets'] = [];
  for (const path of listing.secrets) {
    let [secret, earlier]: [SecretReply | undefined, SavedVersion[]] = [undefined, []];
    try {
      secret = await readIfPresent(pool, path);
      if (secret) earlier = await readEarlier(pool, secret);
    } catch (error) {
      if (!isFault(error, 'RecordDamaged', 'NoQuorum')) throw error;
      doubt(error);
    }
    if (secret?.quorate === false) doubt(noMajority());
    if (secret) secrets.push({ path, ...savedOf(secret), ...(earlier.length > 0 && { earlier }) });
    step();
  }
  if ((await checkTokens()) !== id)
    throw new Fault('PoolChanged', 'no backup was written: the tokens became another pool while they were read');
  return { pool: id, secrets };
}
