import { Fault } from '../../../api/fault.ts';
import { activeOf, isDown, isUnsealed, isUp, type ProbedMember, type Up } from './members.ts';
import { type Shares, sharesKeyOf } from './shares.ts';

type Step =
  | { step: 'refuse'; fault: Fault }
  | { step: 'initialise'; member: Up }
  | { step: 'serve'; unseal: Up[]; active: Up | undefined };

const refuse = (...fault: ConstructorParameters<typeof Fault>): Step => ({
  step: 'refuse',
  fault: new Fault(...fault),
});

/**
 * What to do next, from what is stored and what the members say. No phase is kept, so a crash has nothing to corrupt.
 * A server is initialised only if there are no shares and every one of its members says that it has no data.
 */
export function nextStep(shares: Omit<Shares, 'secret' | 'ca'>, members: ProbedMember[]): Step {
  const secret = `Secret ${sharesKeyOf(shares.envelope.server)}`;
  const [down, up] = [members.find(isDown), members.filter(isUp)];
  const filled = up.find(({ state }) => state !== 'Empty');
  if (!filled && down) return { step: 'refuse', fault: down.fault };

  if (!shares.stored) {
    if (!filled && up[0]) return { step: 'initialise', member: up[0] };
    return shares.attempted
      ? refuse(
          'SharesLost',
          `Pod ${filled?.name} was initialised, but no agent has the shares that it gave; unless you restored that volume it holds no secret, so delete its PersistentVolumeClaim and the Pod to start again`,
        )
      : refuse(
          'SharesMissing',
          `Pod ${filled?.name} has data, and ${secret} has no shares for it; restore that Secret, or delete the volumes to start afresh`,
        );
  }
  if (!filled) {
    return refuse(
      'StorageEmpty',
      `no member has data, but ${secret} has shares, so the server is not initialised again; restore the volumes, or see "Starting afresh" in docs/openbaoserver.md`,
    );
  }

  const active = activeOf(members);
  const expected = shares.clusterId ?? active?.health.cluster_id;
  const foreign = up.filter(isUnsealed).find(({ health }) => expected && (health.cluster_id ?? expected) !== expected);
  if (foreign) {
    return refuse(
      'ClusterChanged',
      `Pod ${foreign.name} is of cluster ${foreign.health.cluster_id}, not ${expected}; restore its volume, or accept it by removing the key "cluster-id" from ${secret}`,
    );
  }
  return {
    step: 'serve',
    active,
    unseal: up.filter(({ state }) => state === 'Sealed' || (state === 'Empty' && active)),
  };
}
