import type { Conflict } from '../../api/kinds/hsm-pool.ts';
import { compareHeads, conflictsIn, type Head } from '../../api/record.ts';

const isLive = (head: Head | undefined): boolean => head !== undefined && !head.deleted;

/** What a token's paths come to. It is asked for every second, so it is kept up path by path, and never counted afresh. */
export class Catalog {
  /** Each path's newest version. */
  readonly heads = new Map<string, Head>();
  readonly conflicts = new Map<string, Conflict[]>();
  /** The paths whose newest version is damaged. */
  readonly damaged = new Set<string>();
  /** How many paths are not deleted. */
  secrets = 0;

  /** Takes a path's versions, newest first, and says whether the newest has changed. */
  set(path: string, versions: Head[]): boolean {
    const [head, before] = [versions[0], this.heads.get(path)];
    const conflicts = conflictsIn(versions).map(({ version }) => ({ path, version }));
    if (conflicts.length > 0) this.conflicts.set(path, conflicts);
    else this.conflicts.delete(path);
    if (head?.damaged) this.damaged.add(path);
    else this.damaged.delete(path);
    if (head) this.heads.set(path, head);
    else this.heads.delete(path);
    this.secrets += Number(isLive(head)) - Number(isLive(before));
    return head && before ? compareHeads(head, before) !== 0 : head !== before;
  }
}
