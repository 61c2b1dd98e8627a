import type { KMSSecretSpec } from '../../../api/kinds/kms-secret.ts';
import { LEAST_SECONDS } from '../../../api/kinds/polled.ts';

const UNITS = new Map(Object.entries({ s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 }));
export const POLL_SECONDS = 60;
const INSTANT_POLL_SECONDS = 3600;

interface Timing {
  instant: boolean;
  seconds: number;
  /** Why the interval that was given is not used. */
  warning?: string;
}

export function timingOf({ syncConfig, resyncInterval, instantUpdates }: KMSSecretSpec): Timing {
  const instant = (syncConfig ? syncConfig.instantUpdates : instantUpdates) === true;
  const usual = instant ? INSTANT_POLL_SECONDS : POLL_SECONDS;
  const given = syncConfig ? syncConfig.resyncInterval : resyncInterval && `${resyncInterval}s`;
  if (!given) return { instant, seconds: usual };
  const [, count, unit = ''] = /^\+?(\d{1,9})([smhdw])$/.exec(given) ?? [];
  const seconds = Number(count) * (UNITS.get(unit) ?? 0);
  if (seconds >= LEAST_SECONDS) return { instant, seconds };
  const rule = `a whole number and one of s, m, h, d and w, of at least ${LEAST_SECONDS}s`;
  const warning = `resyncInterval ${JSON.stringify(given.slice(0, 40))} is not ${rule}; ${instant ? '1h' : '1m'} is used`;
  return { instant, seconds: usual, warning };
}
