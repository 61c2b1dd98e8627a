// Which roots are in the bundle. Status remembers those of tokens that are away.
import { Fault } from '../../../api/fault.ts';
import { type HSMIssuer, type HSMIssuerStatus, MAX_CERTIFICATE_MS, type Root } from '../../../api/kinds/hsm-issuer.ts';
import { timestampOf } from '../../../api/kinds/kind.ts';
import type { Roster } from '../../../api/roster.ts';
import type { Survey } from './survey.ts';

/** Serial numbers need not be unique, so they decide only for a token that has shown no key. */
const isRevoked = (roster: Roster | undefined, { tokenKey, serialNumber }: Root): boolean =>
  (roster?.revoked ?? []).some(({ key, serial }) => (key && tokenKey ? key === tokenKey : serial === serialNumber));

const isRecent = (time: string | undefined, now: Date): boolean =>
  time === undefined || now.getTime() - Date.parse(time) < MAX_CERTIFICATE_MS;

export function rootsOf(
  { spec, status }: HSMIssuer,
  { roster, members }: Survey,
  now: Date,
): Required<Pick<HSMIssuerStatus, 'roots' | 'withdrawn'>> {
  const before = status?.roots ?? [];
  // Nobody can trust an earlier bundle yet, and an offline root is trusted already.
  const publishedAt = status?.caBundle && !spec.offlineRoot ? timestampOf(now) : undefined;
  const heard = members.flatMap(({ member, answer }) => (answer instanceof Fault ? [] : { member, ...answer }));
  const present = heard.flatMap(({ member, keyId, roots }) =>
    roots.map((root): Root => {
      const known = before.find(({ certificate }) => certificate === root.certificate);
      const token = { serialNumber: member.serial, tokenId: member.id, tokenKey: member.key, keyId };
      return { ...token, ...root, publishedAt: known ? known.publishedAt : publishedAt };
    }),
  );
  const absent = before
    .filter(({ tokenId }) => !heard.some(({ member }) => member.id === tokenId))
    .filter(({ certificate }) => !present.some((root) => root.certificate === certificate))
    .map((root) => {
      const hasLeft = roster ? !roster.members.some(({ id }) => id === root.tokenId) : root.leftAt !== undefined;
      return { ...root, leftAt: hasLeft ? (root.leftAt ?? timestampOf(now)) : undefined };
    });
  const revoked = absent.filter((root) => root.leftAt && isRevoked(roster, root));
  const withdrawn = [
    ...revoked.map(({ serialNumber, keyId }) => ({ serialNumber, keyId, at: timestampOf(now) })),
    ...(status?.withdrawn ?? []).filter(({ at }) => isRecent(at, now)),
  ];
  const roots = [...present, ...absent.filter((root) => !revoked.includes(root) && isRecent(root.leftAt, now))];
  return {
    roots: roots
      .filter(({ notAfter }) => Date.parse(notAfter) > now.getTime())
      .toSorted((a, b) => (a.id < b.id ? -1 : 1)),
    withdrawn: [...new Map(withdrawn.map((each) => [each.keyId, each])).values()],
  };
}
