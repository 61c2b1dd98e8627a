import { Fault } from '../../api/fault.ts';
import { flawOf, isPostQuantum } from '../../platform/recipients.ts';

/** The values of --recipient. A private key given by mistake is refused here, before it is sent anywhere. */
export function checkRecipients(given: string[]): string[] {
  const recipients = given.map((each) => each.trim());
  for (const [at, flaw] of recipients.map(flawOf).entries())
    if (flaw) throw new Fault('InvalidInput', `--recipient${given.length > 1 ? ` number ${at + 1}` : ''} ${flaw}`);
  if (new Set(recipients.map(isPostQuantum)).size > 1) {
    const why = 'a post-quantum recipient protects nothing that a classic one can open too';
    throw new Fault('InvalidInput', `${why}; give --recipient only keys of one kind`);
  }
  return recipients;
}
