import * as z from 'zod';
import { Fault } from '../../api/fault.ts';
import type { ObjectName } from '../../api/names.ts';
import { serviceHost } from '../../api/wire/openbao-names.ts';
import { Member, memberUrl } from '../../platform/openbao/member.ts';
import { pause } from '../../platform/schedule.ts';
import { type Bundle, initOf } from './bundle.ts';

const CATCH_UP_MS = 30_000;
const SealStatus = z.object({ sealed: z.boolean(), progress: z.int() });

const rejected = (): Fault =>
  new Fault(
    'SharesRejected',
    "the stored shares do not unseal it, so its volume is another server's or it was rekeyed; restore the volume or the shares that belong together",
  );

export async function unsealMember(bundle: Bundle, server: ObjectName, ip: string, leader?: string): Promise<void> {
  const { shares, threshold } = initOf(bundle, server);
  const member = new Member(server, ip, bundle.ca.cert);
  if (leader) {
    // A member that has data ignores this. One that has none is asked to prove itself with the key.
    const body = {
      leader_api_addr: memberUrl(leader),
      leader_ca_cert: bundle.ca.cert,
      leader_tls_servername: serviceHost(server),
    };
    await member.call('POST', 'sys/storage/raft/join', z.unknown(), { body });
  }
  let status = await member.call('GET', 'sys/seal-status', SealStatus);
  // A stray share that someone left would spoil ours.
  if (status.progress > 0) status = await member.call('PUT', 'sys/unseal', SealStatus, { body: { reset: true } });
  for (const key of shares.slice(0, threshold)) {
    if (!status.sealed) return;
    const answer = await member.ask('PUT', 'sys/unseal', { body: { key } });
    if (answer.status === 400) throw rejected();
    status = member.read(answer, SealStatus, 'sys/unseal');
  }
  if (status.sealed && status.progress > 0) throw rejected();
  // A member that has just joined stays sealed until the leader has sent it the keyring.
  for (const deadline = Date.now() + CATCH_UP_MS; status.sealed; await pause(200)) {
    if (Date.now() > deadline)
      throw new Fault('ServerRefused', "it took the shares, but no data came from the leader; see both Pods' logs");
    status = await member.call('GET', 'sys/seal-status', SealStatus);
  }
}
