/** For people to read. The page can import no code from outside its folder, so the CLI takes this from here. */
export function authorOf(author: { name?: string; unverified?: boolean; restoredBy?: string } | undefined): string {
  const { name, unverified, restoredBy } = author ?? {};
  const notes = [...(restoredBy ? [`restored by ${restoredBy}`] : []), ...(unverified ? ['unverified'] : [])];
  return notes.length > 0 ? `${name ?? 'unknown'} (${notes.join(', ')})` : (name ?? '');
}
