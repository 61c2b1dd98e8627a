import { createHash } from 'node:crypto';
import { type SecretData, sortedEntries } from '../secret.ts';
import type { Reading } from './agent.ts';
import type { HealthReply, PoolReply, PoolToken, SecretReply, TokenInfoReply, TokenStatusReply } from './rest.ts';

/** Upstream's checksum. It is unkeyed, so it is given only to callers who may read the values. */
export function checksumOf(data: SecretData): string {
  const hash = createHash('sha256');
  for (const [key, value] of sortedEntries(data)) hash.update(key).update(value, 'base64');
  return `sha256:${hash.digest('hex')}`;
}

export function secretReplyOf({ record: { head, data, metadata }, holders, quorate }: Reading): SecretReply {
  const { path, version, writtenAt, author } = head;
  return {
    path,
    data,
    checksum: checksumOf(data),
    deviceCount: holders,
    version,
    writtenAt,
    author,
    metadata,
    quorate,
  };
}

const isOpen = ({ capacity }: PoolToken): boolean => capacity !== undefined;

/** Upstream names tokens by serial number. Where several share one, the later ones get a number too. */
function bySerial({ tokens }: PoolReply): [string, PoolToken][] {
  return tokens.map((token, at) => {
    const twins = tokens.slice(0, at).filter(({ serialNumber }) => serialNumber === token.serialNumber).length;
    return [`${token.serialNumber}${twins > 0 ? `#${twins + 1}` : ''}`, token];
  });
}

export function tokenStatusOf(pool: PoolReply): TokenStatusReply {
  return {
    devices: Object.fromEntries(bySerial(pool).map(([name, token]) => [name, isOpen(token)])),
    totalDevices: pool.tokens.length,
  };
}

export function tokenInfoOf(pool: PoolReply): TokenInfoReply {
  const infos = bySerial(pool).flatMap(([name, { deviceInfo }]) => {
    if (!deviceInfo) return [];
    const { label = '', manufacturer = '', model = '', firmware = '', 'token-serial': serial = '' } = deviceInfo;
    const info = { Label: label, Manufacturer: manufacturer, Model: model, SerialNumber: serial };
    return [[name, { ...info, FirmwareVersion: firmware }]];
  });
  return { deviceInfos: Object.fromEntries(infos) };
}

export function healthOf(pools: PoolReply[], now: Date): HealthReply {
  const members = pools.map(({ tokens }) => tokens.filter((token) => token.member && isOpen(token)));
  return {
    status: pools.length > 0 && pools.every(({ quorate }) => quorate) ? 'healthy' : 'degraded',
    hsm_connected: members.flat().length > 0,
    replication_enabled: members.some(({ length }) => length > 1),
    active_nodes: new Set(members.flat().map(({ nodeName }) => nodeName)).size,
    timestamp: now.toISOString(),
  };
}
