import { Fault, isFault } from '../../../api/fault.ts';
import type { RemoteOpenBao } from '../../../api/kinds/remote-openbao.ts';
import { VaultCapabilities, VaultHealth, VaultMount } from '../../../api/wire/vault.ts';
import { within } from '../../../platform/schedule.ts';
import { type Server, SERVER_LIMITS } from '../access/server.ts';
import { apiPath, requireMember, type VaultClient } from './client.ts';
import { KV_TYPES } from './kv.ts';

export const PROBE_REPLY_BYTES = 2 ** 20;
export const STAGES = ['Reachable', 'Unsealed', 'Authenticated', 'Authorized'] as const;
type Stage = (typeof STAGES)[number];

/** A standby, a secondary, or a server that is sealed or empty still answers. */
const HEALTH_CODES = [200, 429, 472, 473, 501, 503];

export interface Failure {
  stage: Stage;
  reason: string;
  message: string;
}

export interface Probe {
  state?: { initialized: boolean; sealed: boolean; version: string };
  failure?: Failure;
}

type Checks = Pick<RemoteOpenBao['spec'], 'mounts' | 'capabilities'>;

/** The reason that a stage's condition shows for a fault. `usual` is the reason for any fault not listed here. */
export function failureOf(stage: Stage, usual: string, error: unknown): Failure {
  const fault = Fault.from(error);
  const names = [
    isFault(fault, 'AddressNotGranted', 'IdentityNotLent', 'FencesInvalid') && 'RemoteDisabled',
    isFault(fault, 'InvalidInput') && 'InvalidConfig',
    isFault(fault, 'CredentialMissing', 'PathNotGranted') && (stage === 'Reachable' ? 'InvalidRef' : 'InvalidConfig'),
    isFault(fault, 'AuthenticationFailed', 'TokenExpired') && stage === 'Authenticated' && 'AuthenticationFailed',
    isFault(fault, 'Sealed', 'MountMissing', 'MountType') && fault.reason,
    isFault(fault, 'PermissionDenied') && usual === 'CapabilitiesFailed' && 'CapabilityDenied',
  ];
  return { stage, reason: names.find((name) => name !== false) ?? usual, message: fault.message };
}

async function stateOf(server: Server, path: string, codes: number[]): Promise<NonNullable<Probe['state']>> {
  const reply = await server.call({ path, mostBytes: PROBE_REPLY_BYTES, any429: true });
  requireMember(server, reply);
  if (!codes.includes(reply.status)) throw server.unexpected(reply, `show ${path}`);
  return server.json(VaultHealth, reply);
}

/** sys/mounts and sys/auth need rights that no application should have. This route needs only a right on the mount. */
async function checkMounts(client: VaultClient, { kv, pki, auth }: Checks['mounts'] = {}): Promise<void> {
  const wanted = [
    { path: kv, types: KV_TYPES },
    { path: pki, types: ['pki'] },
    { path: auth && `auth/${auth}`, types: undefined },
  ];
  for (const { path, types } of wanted) {
    if (!path) continue;
    const reply = await client.call({ path: apiPath(`sys/internal/ui/mounts/${path}`), mostBytes: PROBE_REPLY_BYTES });
    if (reply.status === 403)
      throw new Fault(
        'MountMissing',
        `there is no mount "${path}" on which the identity has any right; enable it, or grant one`,
      );
    if (reply.status !== 200) throw client.refusal(reply, `find the mount "${path}"`);
    const { type } = client.server.json(VaultMount, reply).data;
    if (types && !types.includes(type))
      throw new Fault('MountType', `"${path}" is not a ${types[0]} mount; name one that is`);
  }
}

async function checkCapabilities(client: VaultClient, paths: string[] = []): Promise<void> {
  if (paths.length === 0) return;
  const reply = await client.call({
    method: 'POST',
    path: '/v1/sys/capabilities-self',
    json: { paths },
    mostBytes: PROBE_REPLY_BYTES,
  });
  if (reply.status !== 200) throw client.server.unexpected(reply, "show the identity's capabilities");
  const held = new Map(Object.entries(client.server.json(VaultCapabilities, reply).data));
  const denied = paths.find((path) => (held.get(path) ?? []).every((capability) => capability === 'deny'));
  if (denied)
    throw new Fault('PermissionDenied', `the identity has no capability on "${denied}"; add it to its policy`);
}

/** The four probes in order, up to the first that fails. `client` is a Fault if there is no identity to log in with. */
export async function probe(
  server: Server,
  client: VaultClient | Fault,
  { mounts, capabilities }: Checks,
): Promise<Probe> {
  let state: Probe['state'];
  let step: [Stage, string] = ['Reachable', 'HealthFailed'];

  async function run(): Promise<void> {
    state = await stateOf(server, '/v1/sys/health', HEALTH_CODES);
    step = ['Unsealed', 'SealStatusFailed'];
    state = await stateOf(server, '/v1/sys/seal-status', [200]);
    if (state.sealed)
      throw new Fault(
        'Sealed',
        `${server.origin} is ${state.initialized ? 'sealed; unseal it' : 'not initialised; initialise it'}`,
      );
    step = ['Authenticated', 'Failed'];
    if (client instanceof Fault) throw client;
    await client.verify();
    step = ['Authorized', 'MountsFailed'];
    await checkMounts(client, mounts);
    step = ['Authorized', 'CapabilitiesFailed'];
    await checkCapabilities(client, capabilities);
  }

  try {
    await within(SERVER_LIMITS.seconds * 1000, run(), () => {
      throw server.late();
    });
    return { state };
  } catch (error) {
    return { state, failure: failureOf(...step, error) };
  }
}
