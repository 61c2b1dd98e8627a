import { Fault } from '../../../api/fault.ts';
import type { MemberState } from '../../../api/kinds/openbao-server.ts';
import { keyOf } from '../../../api/names.ts';
import { workloadName } from '../../../api/wire/openbao-names.ts';
import { type Health, Member } from '../../../platform/openbao/member.ts';
import type { Round } from './round.ts';

const PROBE_MS = 3000;

export interface Down {
  name: string;
  state: 'Down';
  fault: Fault;
}

export interface Up {
  name: string;
  state: Exclude<MemberState, 'Down'>;
  ip: string;
  health: Health;
  /** Whether the Service sends clients to it. */
  routed: boolean;
}

export type ProbedMember = Down | Up;

export const isDown = (member: ProbedMember): member is Down => member.state === 'Down';
export const isUp = (member: ProbedMember): member is Up => member.state !== 'Down';
export const isUnsealed = ({ state }: ProbedMember): boolean => state === 'Active' || state === 'Standby';
export const activeOf = (members: ProbedMember[]): Up | undefined =>
  members.filter(isUp).find(({ state }) => state === 'Active');

export const about = (name: string, { reason, message }: Fault): Fault => new Fault(reason, `Pod ${name}: ${message}`);

function stateOf({ initialized, sealed, standby }: Health): Up['state'] {
  if (!initialized) return 'Empty';
  if (sealed) return 'Sealed';
  return standby ? 'Standby' : 'Active';
}

async function probe({ server, pods }: Round, name: string, ca: string): Promise<ProbedMember> {
  const pod = pods.get(keyOf({ namespace: server.metadata.namespace, name }));
  const ip = pod?.metadata.deletionTimestamp ? undefined : pod?.status.podIP;
  try {
    if (!pod || !ip) {
      const look = pod ? 'its Events, and those of its volume' : "the StatefulSet's Events";
      throw new Fault('Starting', `it is not running; if this lasts, see ${look}`);
    }
    const health = await new Member(server.metadata, ip, ca).health(PROBE_MS);
    const routed = pod.status.conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
    return { name, state: stateOf(health), ip, health, routed };
  } catch (error) {
    return { name, state: 'Down', fault: about(name, Fault.from(error)) };
  }
}

/** Asks each member, by its own address, what state it is in. */
export function probeMembers(round: Round, ca: string): Promise<ProbedMember[]> {
  const { metadata, spec } = round.server;
  const names = Array.from({ length: spec.replicas ?? 1 }, (_, at) => `${workloadName(metadata.name)}-${at}`);
  return Promise.all(names.map((name) => probe(round, name, ca)));
}
