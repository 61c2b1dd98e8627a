// The pool as upstream's plugin shows it.
import { healthOf, tokenInfoOf, tokenStatusOf } from '../api/wire/replies.ts';
import type { PoolReply } from '../api/wire/rest.ts';
import { print, table } from './output.ts';
import { withPool } from './backend/with-pool.ts';
import type { Globals } from './plugin.ts';
import { poolTable } from './backend/table.ts';

type DeviceInfo = Record<'manufacturer' | 'model' | 'serialNumber' | 'tokenLabel' | 'firmwareInfo', string>;

function deviceInfosOf(pool: PoolReply): Record<string, DeviceInfo> {
  const entries = Object.entries(tokenInfoOf(pool).deviceInfos).map(([name, info]) => {
    const { Manufacturer: manufacturer, Model: model, SerialNumber: serialNumber } = info;
    return [name, { manufacturer, model, serialNumber, tokenLabel: info.Label, firmwareInfo: info.FirmwareVersion }];
  });
  return Object.fromEntries(entries);
}

export async function showHealth(globals: Globals): Promise<void> {
  const pool = await withPool(globals, (tokens) => tokens.tokens());
  const health = healthOf([pool], new Date());
  const value = { health, deviceStatus: tokenStatusOf(pool), deviceInfo: { deviceInfos: deviceInfosOf(pool) } };
  await print(globals, value, `Status: ${health.status}\n\n${poolTable(pool)}`);
}

export async function showDevices(globals: Globals, detailed: boolean): Promise<void> {
  const pool = await withPool(globals, (tokens) => tokens.tokens());
  const [status, deviceInfos] = [tokenStatusOf(pool), deviceInfosOf(pool)];
  const rows = Object.entries(status.devices).map(([name, open]) => {
    const { manufacturer, model, serialNumber, tokenLabel, firmwareInfo } = deviceInfos[name] ?? {};
    const details = detailed ? [tokenLabel, firmwareInfo] : [];
    return [name, open ? 'Connected' : 'Disconnected', manufacturer, model, serialNumber, ...details];
  });
  const header = ['NAME', 'STATUS', 'MANUFACTURER', 'MODEL', 'SERIAL', ...(detailed ? ['LABEL', 'FIRMWARE'] : [])];
  await print(globals, { ...status, deviceInfos }, table(header, rows));
}
