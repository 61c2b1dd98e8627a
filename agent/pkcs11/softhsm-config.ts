// Where SoftHSM keeps its tokens. PKCS#11 does not tell, so its configuration is read as SoftHSM reads it.
import { accessSync, constants, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileCause } from '../../platform/file-system.ts';
import { ExplainedError } from './order.ts';

const DEFAULT_TOKEN_DIR = '/var/lib/softhsm/tokens';
/** A token's label, serial number, flags and wrapped key. */
export const TOKEN_FILE = 'token.object';

const ACCESS_FIX = "run as the owner of the token's files, or give its folder back with `chown -R`";

/** Says which file is at fault. SoftHSM reports only CKR_GENERAL_ERROR, or acts as if the file were not there. */
export function explaining<T>(doing: string, path: string, work: () => T, fix = ACCESS_FIX): T {
  try {
    return work();
  } catch (error) {
    throw new ExplainedError(`SoftHSM cannot ${doing} ${path}: ${fileCause(error)}; ${fix}`);
  }
}

export function requireWritable(path: string): void {
  const fix = 'run as its owner, or use a copy on a writable disk, since SoftHSM writes even to log in';
  explaining('write', path, () => accessSync(path, constants.W_OK), fix);
}

export function isReadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

/** The last place is compiled into the library: Debian's, the default, or that of a build with a prefix. */
function configurationOf(library: string): string | undefined {
  const places = [
    join(process.env['HOME'] ?? '/', '.config/softhsm2/softhsm2.conf'),
    '/etc/softhsm/softhsm2.conf',
    '/etc/softhsm2.conf',
    join(dirname(library), '../../etc/softhsm2.conf'),
  ];
  return process.env['SOFTHSM2_CONF'] ?? places.find(isReadable);
}

/** `directories.tokendir`, which holds a folder for each token, or nothing if no configuration is found. */
export function tokenDirOf(library: string): string | undefined {
  const file = configurationOf(library);
  if (file === undefined) return undefined;
  const text = explaining('read its configuration', file, () => readFileSync(file, 'utf8'), 'check SOFTHSM2_CONF');
  const settings = [...text.matchAll(/(?:^|\n)[ \t]*directories\.tokendir[ \t]*=[ \t]*([^\s#=][^\r\n#=]*)/g)];
  const tokenDir = settings.at(-1)?.[1]?.trim() ?? DEFAULT_TOKEN_DIR;
  const fix = `check that folder, and directories.tokendir in ${file}`;
  explaining('read its token folder', tokenDir, () => readdirSync(tokenDir), fix);
  return tokenDir;
}

export const foldersIn = (tokenDir: string): string[] =>
  readdirSync(tokenDir, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => join(tokenDir, name));

/** Fails if there is a token that SoftHSM leaves out because this user cannot read it. */
export function requireReadableTokens(library: string): void {
  const tokenDir = tokenDirOf(library);
  for (const folder of tokenDir === undefined ? [] : foldersIn(tokenDir)) {
    const file = join(folder, TOKEN_FILE);
    if (explaining('read', folder, () => readdirSync(folder)).includes(TOKEN_FILE))
      explaining('read', file, () => accessSync(file, constants.R_OK));
  }
}
